#pragma once

#include <vector>

#include "fixtures.hpp"

namespace ropewalk::perf {

/// Kernels that make the moves with no arithmetic. The fastest is the touch ceiling.
std::vector<Work> ways_to_touch(const Host& exec, const Moves& moves);
#ifdef ROPEWALK_HAS_DEVICE
std::vector<Work> ways_to_touch(const Device& exec, const Moves& moves);
#endif

}  // namespace ropewalk::perf
