#pragma once

#include <cstdint>

namespace ropewalk {

/// Whether a call's kernel may start while the kernel before it is still running, which hides part
/// of a short call's time. It applies in a CUDA graph from sm_90 on, and never changes a result.
enum class Overlap : std::uint8_t {
  off,

  /// The kernel waits for that one before it reads anything, and then lets its own successor start.
  /// write_kv_cache, shift_keys and copy_pages never do that, since they may change cached tokens.
  on,

  /// It may read its indices, angles, weights and given scales before the wait. The caller promises
  /// that no kernel which may still be running writes them.
  early_loads,
};

inline constexpr Overlap kDefaultOverlap = Overlap::on;

}  // namespace ropewalk
