#pragma once

#include <cstdint>

namespace ropewalk {

/// Whether a call's kernel may start while the kernel before it is still running, which hides part
/// of a short call's time. It applies in a CUDA graph from sm_90 on, and never changes a result.
enum class Overlap : std::uint8_t {
  off,
  on,           ///< The kernel waits for that one before it reads anything.
  early_loads,  ///< The caller promises that the kernel before writes none of the call's indices,
                ///< angles, weights or given scales, so these may be read before the wait.
};

inline constexpr Overlap kDefaultOverlap = Overlap::on;

}  // namespace ropewalk
