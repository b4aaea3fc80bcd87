#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <type_traits>

#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP) || defined(KOKKOS_ENABLE_SYCL)
#define ROPEWALK_PERF_HAS_GPU
#endif

namespace ropewalk::perf {

using Host = Kokkos::DefaultHostExecutionSpace;
using Device = Kokkos::DefaultExecutionSpace;

template <class Exec>
inline constexpr bool kOnHost = std::is_same_v<Exec, Host>;

template <class Exec>
using Range = Kokkos::RangePolicy<Exec, Kokkos::IndexType<std::int64_t>>;

/// Without this hint, Kokkos passes a large functor through constant memory, and waits for it.
using LightWeight = Kokkos::Experimental::WorkItemProperty::HintLightWeight_t;

/// The cheapest parallel_for that Kokkos has on a GPU, in blocks of at most `Threads`.
template <class Exec, unsigned Threads>
using LightRange = Kokkos::RangePolicy<Exec, Kokkos::IndexType<std::uint32_t>,
                                       Kokkos::LaunchBounds<Threads>, LightWeight>;

}  // namespace ropewalk::perf
