#pragma once

#include <string>

#include "workloads/case.hpp"

namespace ropewalk::perf {

/// Why the case cannot be run, in the words of cases/README.md, or nothing if it can.
std::string problem_with(const Case& shape);

}  // namespace ropewalk::perf
