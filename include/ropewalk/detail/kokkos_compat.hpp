#pragma once

#include <Kokkos_Core.hpp>
#include <type_traits>

// Everything that differs between Kokkos versions and configurations.

#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP) || defined(KOKKOS_ENABLE_SYCL)
#define ROPEWALK_HAS_DEVICE
#endif

#ifdef KOKKOS_ENABLE_CUDA
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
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

// Kokkos's public interface cannot share a View's allocation without keeping the View's type.
using AllocationRecord = Kokkos::Impl::SharedAllocationRecord<void, void>;

template <class View>
AllocationRecord* record_of(const View& view) {
  return view.impl_track().template get_record<void>();
}

template <class T, class... Candidates>
inline constexpr bool kIsAnyOf = (std::is_same_v<T, Candidates> || ...);

// In a host-only Kokkos these two are float, or wrap one.
using KokkosHalf = Kokkos::Experimental::half_t;
#if KOKKOS_VERSION >= 30600
using KokkosBHalf = Kokkos::Experimental::bhalf_t;
#else
using KokkosBHalf = float;
#endif

#ifdef KOKKOS_ENABLE_CUDA
using NativeHalf = __half;
using NativeBHalf = __nv_bfloat16;
using NativeE4m3 = __nv_fp8_e4m3;
using NativeE5m2 = __nv_fp8_e5m2;
#else
using NativeHalf = void;
using NativeBHalf = void;
using NativeE4m3 = void;
using NativeE5m2 = void;
#endif

}  // namespace ropewalk::detail
