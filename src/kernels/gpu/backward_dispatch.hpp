#pragma once

#include <cstdint>

#include "kernels/gpu/backward_kernel.hpp"
#include "kernels/gpu/gradient_sum_kernel.hpp"

// From a backward pass to its two kernels, on a `Gpu` as in dispatch.hpp.
namespace ropewalk::detail {

template <class Gpu, class T, BackwardMapping M, StepAxis S, AngleAxis A = AngleAxis::any,
          int N = kWidestPackBytes / sizeof(T)>
void launch_backward_variant(const Gpu& gpu, const Backward& backward, const BackwardOrder& order) {
  constexpr bool loops = M == BackwardMapping::loops;
  using V =
      Variant<T, N, A, CacheAxis::none, S, std::conditional_t<loops, std::int64_t, std::uint32_t>,
              !loops, loops ? Eviction::as_planned : Eviction::first, true>;
  const BackwardKernel<V> kernel(backward, order);
  if constexpr (M == BackwardMapping::wide_teams) {
    gpu.template for_each_team<backward_bounds(M, S)>({order.teams(), order.team_size}, kernel);
  } else {
    gpu.template for_each_thread<backward_bounds(M, S)>(order.teams() * order.team_size, kernel);
  }
}

template <class Gpu, class T, BackwardMapping M>
auto rms_norm_launcher([[maybe_unused]] AngleAxis angles) {
  using enum AngleAxis;
  if constexpr (sizeof(T) == 2) {
    if (angles == float_table)
      return launch_backward_variant<Gpu, T, M, StepAxis::norm, float_table>;
    if (angles == native_table)
      return launch_backward_variant<Gpu, T, M, StepAxis::norm, native_table>;
    if constexpr (M == BackwardMapping::warps) {
      if (angles == computed) return launch_backward_variant<Gpu, T, M, StepAxis::norm, computed>;
    }
  }
  return launch_backward_variant<Gpu, T, M, StepAxis::norm>;
}

template <class Gpu, class T>
auto backward_launcher([[maybe_unused]] const BackwardOrder& order) {
  using enum BackwardMapping;
  if constexpr (sizeof(T) < 8) {
    if (order.mapping == wide_teams) return rms_norm_launcher<Gpu, T, wide_teams>(order.angles);
    if (order.steps == StepAxis::norm) return rms_norm_launcher<Gpu, T, warps>(order.angles);
    if (order.mapping == warps) return launch_backward_variant<Gpu, T, warps, StepAxis::extended>;
    if (order.pack > 1) return launch_backward_variant<Gpu, T, loops, StepAxis::extended>;
  }
  return launch_backward_variant<Gpu, T, loops, StepAxis::extended, AngleAxis::any, 1>;
}

template <class T, class Gpu>
void launch_backward(const Gpu& gpu, Backward& backward) {
  const BackwardOrder order = order_backward(backward, gpu.size());
  if (order.teams() > 0) backward_launcher<Gpu, T>(order)(gpu, backward, order);
  const GradientSumKernel kernel(backward, gpu.size());
  if (kernel.teams() > 0) {
    gpu.template for_each_team<GradientSumKernel::kBounds>({kernel.teams(), kernel.team_size()},
                                                           kernel);
  }
}

}  // namespace ropewalk::detail
