#pragma once

#include <ostream>
#include <vector>

#include "driver/runner.hpp"

namespace ropewalk::perf {

struct Result {
  const Case* shape;
  Method method;
  Measurement measurement;
};

struct Results {
  std::vector<Result> rows;
  int failures = 0;
  double empty_launch_seconds = 0;
};

/// The five worst calls of each group and length that is held against a plain copy, then a table of
/// all workloads' means, and then a few sentences on the whole run.
void print_summary(std::ostream& out, const Results& results);

}  // namespace ropewalk::perf
