#pragma once

#include <Kokkos_Core.hpp>

// What differs between Kokkos versions and configurations, apart from element types.

#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP) || defined(KOKKOS_ENABLE_SYCL)
#define ROPEWALK_HAS_DEVICE
#endif

namespace ropewalk::detail {

/// Memory that the host reads without a copy and that every execution space can write.
#if defined(ROPEWALK_HAS_DEVICE) && KOKKOS_VERSION >= 40000
using PinnedSpace = Kokkos::SharedHostPinnedSpace;
#elif defined(KOKKOS_ENABLE_CUDA)
using PinnedSpace = Kokkos::CudaHostPinnedSpace;
#else
using PinnedSpace = Kokkos::HostSpace;
#endif

}  // namespace ropewalk::detail
