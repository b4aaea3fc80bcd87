#pragma once

#include <Kokkos_Core.hpp>

namespace ropewalk::detail {

/// Kokkos::abort, except that it also ends a SYCL program. With NDEBUG, Kokkos only prints there.
KOKKOS_FORCEINLINE_FUNCTION void abort_with(const char* message) {
#ifdef __SYCL_DEVICE_ONLY__
  __assert_fail(message, " ", 0, " ");
#else
  Kokkos::abort(message);
#endif
}

}  // namespace ropewalk::detail
