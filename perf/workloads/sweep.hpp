#pragma once

#include <cstdint>

#include "workloads/case_file.hpp"

namespace ropewalk::perf {

/// `count` random legal calls, each at about 16, 500 and 8,196 tokens. A seed gives the same calls
/// on every machine, and a larger count only adds to them.
Workload sweep_workload(std::uint64_t seed, int count);

}  // namespace ropewalk::perf
