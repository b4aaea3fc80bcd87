#pragma once

#include <cstdint>

#include "kernels/gpu/backward_kernel.hpp"
#include "kernels/gpu/tile_order.hpp"
#include "kernels/gradient_sums.hpp"

// From a backward pass to its two kernels, on a `Gpu` as in dispatch.hpp.
namespace ropewalk::detail {

/// A team adds up a group of columns. Its threads share out the rows, and then add in their order.
struct GradientSumKernel {
  static constexpr std::uint32_t kColumns = GradientSums::kColumns;
  using Scratch = Elements<double, kTileThreads>;

  GradientSums sums;

  template <class Member, class Report>
  ROPEWALK_FUNCTION void run(const Member& member, Scratch& scratch, const Report& /*none*/) const {
    const auto thread = static_cast<std::uint32_t>(member.team_rank());
    const auto group = static_cast<std::uint32_t>(member.league_rank());
    scratch.at[thread] =
        sums.sum(group, thread % kColumns, thread / kColumns, kTileThreads / kColumns);
    member.team_barrier();
    if (thread >= kColumns) return;
    double total = 0;
    for (std::uint32_t i = thread; i < kTileThreads; i += kColumns) total += scratch.at[i];
    sums.store(group, thread, total);
  }
};

template <class V, class Gpu>
void launch_backward_variant(const Gpu& gpu, const Backward& backward, const BackwardOrder& order) {
  const std::uint32_t warp = gpu.size().warp;
  constexpr bool is_lean = V::kHasPlainHeads;
  gpu.template for_each_thread<is_lean ? kBackwardBounds : LaunchBounds{}>(
      static_cast<std::uint32_t>(backward.slices) * order.spans * warp,
      BackwardKernel<V>(backward, order, warp));
}

template <class T, int N>
using LoopingBackward = Variant<T, N, AngleAxis::any, CacheAxis::none, StepAxis::extended,
                                std::int64_t, false, false, true>;

template <class T, AngleAxis A>
using KeepingBackward = Variant<T, kWidestPackBytes / sizeof(T), A, CacheAxis::none, StepAxis::norm,
                                std::uint32_t, true, true, true>;

template <class T, class Gpu>
auto backward_launcher(const BackwardOrder& order) {
  if constexpr (sizeof(T) == 2) {
    if (order.angles == AngleAxis::float_table)
      return launch_backward_variant<KeepingBackward<T, AngleAxis::float_table>, Gpu>;
    if (order.angles == AngleAxis::native_table)
      return launch_backward_variant<KeepingBackward<T, AngleAxis::native_table>, Gpu>;
    if (order.angles == AngleAxis::computed)
      return launch_backward_variant<KeepingBackward<T, AngleAxis::computed>, Gpu>;
  }
  if constexpr (sizeof(T) < 8) {
    if (order.keeps_heads) return launch_backward_variant<KeepingBackward<T, AngleAxis::any>, Gpu>;
    if (order.pack > 1)
      return launch_backward_variant<LoopingBackward<T, kWidestPackBytes / sizeof(T)>, Gpu>;
  }
  return launch_backward_variant<LoopingBackward<T, 1>, Gpu>;
}

template <class T, class Gpu>
void launch_backward([[maybe_unused]] const Gpu& gpu, [[maybe_unused]] Backward& backward) {
  if constexpr (sizeof(T) > 1) {
    const BackwardOrder order = order_backward(backward, gpu.size());
    if (backward.slices * order.spans > 0) backward_launcher<T, Gpu>(order)(gpu, backward, order);
    const GradientSums sums(backward);
    if (sums.groups() > 0) gpu.for_each_team(sums.groups(), GradientSumKernel{sums});
  }
}

}  // namespace ropewalk::detail
