#pragma once

#include <cstdint>

#include "ropewalk/detail/portability.hpp"

namespace ropewalk::detail {

template <int Locality>
ROPEWALK_FUNCTION void prefetch_lines(std::uintptr_t start, std::int64_t bytes) {
  for (std::int64_t line = 0; line < bytes; line += 64) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(start + line), 0, Locality);
  }
}

/// A CPU's own prefetcher stops at every page boundary. The address need not be valid.
ROPEWALK_FUNCTION void prefetch(std::uintptr_t start, std::int64_t bytes) {
#ifdef __x86_64__
  // Level 1 and not 2: on Zen 5, strided float32 rows are then up to 1.8x as fast.
  if (__builtin_cpu_is("amd")) return prefetch_lines<3>(start, bytes);
#endif
  prefetch_lines<2>(start, bytes);
}

}  // namespace ropewalk::detail
