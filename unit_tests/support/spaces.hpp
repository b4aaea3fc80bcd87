#pragma once

#include <Kokkos_Core.hpp>
#include <cstdlib>
#include <type_traits>

namespace ropewalk::test {

template <class... Types>
struct List {
  template <class Next>
  using With = std::conditional_t<(std::is_same_v<Types, Next> || ...), List, List<Types..., Next>>;

  template <template <class...> class Template>
  using As = Template<Types...>;
};

#ifdef KOKKOS_ENABLE_SERIAL
using FirstSpace = Kokkos::Serial;
#else
using FirstSpace = Kokkos::DefaultHostExecutionSpace;
#endif

/// Every enabled execution space, once.
using Spaces =
    List<FirstSpace>::With<Kokkos::DefaultHostExecutionSpace>::With<Kokkos::DefaultExecutionSpace>;

template <class Exec>
inline constexpr bool kIsHost = Kokkos::SpaceAccessibility<Exec, Kokkos::HostSpace>::accessible;

/// Whether to test billions of values, which takes minutes on a CPU, a SYCL one included.
template <class Exec>
bool is_exhaustive() {
  if (std::getenv("ROPEWALK_EXHAUSTIVE") != nullptr) return true;
#ifdef KOKKOS_ENABLE_SYCL
  if (Kokkos::DefaultExecutionSpace().sycl_queue().get_device().is_cpu()) return false;
#endif
  return !kIsHost<Exec>;
}

}  // namespace ropewalk::test
