#pragma once

#include <cstring>

// Marks code for host and device without including Kokkos, which the CPU kernels do not need.
#if defined(__CUDACC__) || defined(__HIPCC__)
#define ROPEWALK_FUNCTION __host__ __device__ __attribute__((always_inline)) inline
#else
#define ROPEWALK_FUNCTION __attribute__((always_inline)) inline
#endif

namespace ropewalk::detail {

/// std::bit_cast, which device code cannot call.
template <class To, class From>
ROPEWALK_FUNCTION To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
#ifdef __CUDACC__
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
#else
  return __builtin_bit_cast(To, from);
#endif
}

}  // namespace ropewalk::detail
