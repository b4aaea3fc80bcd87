#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "kernels/gpu/backward_kernel.hpp"
#include "kernels/gpu/gradient_sum_kernel.hpp"

// From a backward pass to its two kernels, on a `Gpu` as in dispatch.hpp.
namespace ropewalk::detail {

template <class T, std::size_t Number, class Gpu>
void launch_backward_entry([[maybe_unused]] const Gpu& gpu,
                           [[maybe_unused]] const Backward& backward,
                           [[maybe_unused]] const BackwardOrder& order) {
  constexpr BackwardFeatures entry = kBackwardKernels[Number];
  if constexpr ((entry.types & sizeof(T)) != 0) {
    constexpr bool loops = entry.mapping == BackwardMapping::loops;
    using V =
        Variant<T, std::max<int>(entry.pack_bytes / sizeof(T), 1), entry.angles, CacheAxis::none,
                entry.steps, std::conditional_t<loops, std::int64_t, std::uint32_t>,
                !entry.has_strided_rows,
                entry.has_strided_rows ? Eviction::as_planned : Eviction::first, true>;
    const BackwardKernel<V, entry.mapping> kernel(backward, order);
    if constexpr (entry.mapping == BackwardMapping::wide_teams) {
      gpu.template for_each_team<bounds_of(entry)>({order.teams(), order.team_size}, kernel);
    } else {
      gpu.template for_each_thread<bounds_of(entry)>(order.teams() * order.team_size, kernel);
    }
  }
}

template <class T, class Gpu>
void launch_backward(const Gpu& gpu, Backward& backward) {
  const BackwardOrder order = order_backward(backward, gpu.size());
  [&]<std::size_t... Number>(std::index_sequence<Number...>) {
    static constexpr std::array table{&launch_backward_entry<T, Number, Gpu>...};
    if (order.teams() > 0) table[order.entry](gpu, backward, order);
  }
  (std::make_index_sequence<kBackwardKernels.size()>{});
  const GradientSumKernel kernel(backward, gpu.size());
  if (kernel.teams() > 0) {
    gpu.template for_each_team<GradientSumKernel::kBounds>({kernel.teams(), kernel.team_size()},
                                                           kernel);
  }
}

}  // namespace ropewalk::detail
