#pragma once

#include <vector>

#include "fixtures/fixture.hpp"
#include "spaces.hpp"

namespace ropewalk::perf {

/// Kernels that make the moves with no arithmetic. The fastest is the ceiling.
std::vector<Work> ceiling_kernels(const Host& exec, const Moves& moves);
#ifdef ROPEWALK_PERF_HAS_GPU
std::vector<Work> ceiling_kernels(const Device& exec, const Moves& moves);
#endif

}  // namespace ropewalk::perf
