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

/// For each workload that is held against a plain copy, and each token count, the geometric mean
/// and the five worst. Then a few sentences on the whole run.
void print_summary(std::ostream& out, const Results& results);

}  // namespace ropewalk::perf
