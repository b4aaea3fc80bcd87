#pragma once

#include <cstdint>

#include "kernels/cpu/kernel.hpp"

namespace ropewalk::detail {

/// For channels that are not side by side, as in LayoutLeft. The tokens from `first` up to `end`
/// are copied, a tile at a time, to a buffer in which they are, and the kernel works there.
void run_in_tiles(const CpuJob& job, const CpuTensors& tensors, std::int64_t first,
                  std::int64_t end);

}  // namespace ropewalk::detail
