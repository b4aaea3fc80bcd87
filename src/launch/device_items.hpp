#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <mutex>
#include <string>

#include "ropewalk/detail/kokkos_compat.hpp"

// The cheapest parallel_for that Kokkos has on a GPU.
namespace ropewalk::detail {

using Device = Kokkos::DefaultExecutionSpace;

template <class... Traits, class Functor>
void for_each_item(const Device& exec, const std::string& label, std::uint32_t items,
                   const Functor& functor) {
  // Without the hint, Kokkos passes a large functor through constant memory, and waits for it.
  using Policy = Kokkos::RangePolicy<Device, Kokkos::IndexType<std::uint32_t>, Traits...,
                                     Kokkos::Experimental::WorkItemProperty::HintLightWeight_t>;
  // Kokkos fills a table without a lock when it first launches a kernel.
  static std::mutex first_launch;
  const std::lock_guard lock(first_launch);
  Kokkos::parallel_for(label, Policy(exec, 0, items), functor);
}

/// Kokkos loops over a thread's items, and the compiler keeps registers for a next turn that never
/// comes. A functor calls this last.
KOKKOS_FORCEINLINE_FUNCTION void end_after_one_item() {
#if defined(__CUDA_ARCH__) && defined(ROPEWALK_ONE_ITEM_PER_THREAD)
  asm volatile("exit;");
  __builtin_unreachable();
#endif
}

}  // namespace ropewalk::detail
