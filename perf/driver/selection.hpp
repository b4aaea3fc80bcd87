#pragma once

#include <vector>

#include "driver/options.hpp"
#include "workloads/case.hpp"

namespace ropewalk::perf {

/// The cases that the options select, reshaped as they say.
std::vector<Case> cases_for(const Options& options);

}  // namespace ropewalk::perf
