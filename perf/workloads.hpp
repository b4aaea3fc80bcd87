#pragma once

#include <vector>

#include "case.hpp"
#include "options.hpp"

namespace ropewalk::perf {

/// The cases that the options select, reshaped as they say. docs/performance.md describes them.
std::vector<Case> cases_for(const Options& options);

}  // namespace ropewalk::perf
