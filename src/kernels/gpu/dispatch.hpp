#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "kernels/gpu/channel_kernel.hpp"
#include "kernels/gpu/loop_kernel.hpp"
#include "kernels/gpu/row_kernel.hpp"
#include "kernels/gpu/span_kernel.hpp"
#include "kernels/gpu/tile_kernel.hpp"

// From a plan to a running kernel. A `Gpu` has size(), for_each_thread() and for_each_team(); the
// library's is in runtime/kokkos_gpu.cpp, and the tests have one that runs on a CPU.
namespace ropewalk::detail {

/// Threads are counted in 31 bits, which is faster. The rare call that has more takes several
/// launches: launch(first token, tokens).
template <class Launch>
void in_launches(std::int64_t tokens, std::int64_t most, const Launch& launch) {
  for (std::int64_t first = 0; first < tokens; first += most) {
    launch(first, static_cast<std::uint32_t>(std::min(most, tokens - first)));
  }
}

template <class Kernel, LaunchBounds Bounds, class Gpu>
void launch_threads(const Gpu& gpu, const Plan& plan, const KernelChoice& choice) {
  const ThreadOrder order = order_threads(plan, choice, gpu.size().warp);
  const std::int64_t most = std::int64_t{INT32_MAX / order.run_threads} * order.run_tokens;
  in_launches(plan.tokens, std::min<std::int64_t>(most, 1 << 30),
              [&](std::int64_t first, std::uint32_t tokens) {
                gpu.template for_each_thread<Bounds>(
                    divide_up(tokens, order.run_tokens) * order.run_threads,
                    Kernel(plan, order, first, tokens));
              });
}

template <class V, class Gpu>
void launch_tiles(const Gpu& gpu, const Plan& plan) {
  // No call has more teams than channels. Each launch starts with a whole strip.
  const auto most = static_cast<std::int64_t>(INT32_MAX / channels_of_a_token(plan)) / 64 * 64;
  in_launches(plan.tokens, most, [&](std::int64_t first, std::uint32_t tokens) {
    Tiling tilings[kMaxTensors];
    std::uint32_t teams = 0;
    for (int i = 0; i < plan.tensor_count; ++i) {
      tilings[i] = tiling_of(plan, plan.tensors[i], V::kPack, tokens, gpu.size());
      teams += tilings[i].teams;
    }
    gpu.for_each_team(teams, TileKernel<V>(plan, tilings, first, tokens));
  });
}

template <class V, class Gpu>
void launch_rows(const Gpu& gpu, const Plan& plan) {
  std::uint32_t heads[kMaxTensors];
  for (int i = 0; i < plan.tensor_count; ++i) heads[i] = plan.tensors[i].heads;
  in_launches(plan.tokens, INT32_MAX / kTileThreads / plan.tensor_count,
              [&](std::int64_t first, std::uint32_t tokens) {
                gpu.for_each_team(tokens * plan.tensor_count, RowKernel<V>(plan, heads, first));
              });
}

template <class Gpu, class T, KernelChoice Choice>
void launch_variant(const Gpu& gpu, const Plan& plan) {
  constexpr int pack = Choice.pack_bytes / sizeof(T);
  using Int = std::conditional_t<Choice.mapping >= Mapping::loops, std::int64_t, std::uint32_t>;
  constexpr auto angles = Choice.steps == StepAxis::shift ? AngleAxis::distances : Choice.angles;
  constexpr bool has_contiguous_rows =
      (Choice.mapping == Mapping::channels && pack > 1) || Choice.mapping == Mapping::spans;
  using V = Variant<T, pack, angles, Choice.cache, Choice.steps, Int, has_contiguous_rows,
                    always_evicts_first(Choice), takes_batches(Choice)>;
  if constexpr (Choice.mapping == Mapping::channels) {
    launch_threads<ChannelKernel<V, heads_for_each_thread(Choice)>,
                   launch_bounds(sizeof(T), Choice)>(gpu, plan, Choice);
  } else if constexpr (Choice.mapping == Mapping::tiles) {
    launch_tiles<V>(gpu, plan);
  } else if constexpr (Choice.mapping == Mapping::spans) {
    launch_threads<SpanKernel<V>, launch_bounds(sizeof(T), Choice)>(gpu, plan, Choice);
  } else if constexpr (Choice.mapping == Mapping::rows) {
    launch_rows<V>(gpu, plan);
  } else {
    launch_threads<LoopKernel<V>, LaunchBounds{}>(gpu, plan, Choice);
  }
}

/// The table has an entry for every combination of the axes, so no call can lack a kernel.
template <class T, class Gpu, std::size_t... Number>
void launch_choice(const Gpu& gpu, const Plan& plan, const KernelChoice& choice,
                   std::index_sequence<Number...> /*all*/) {
  static constexpr void (*table[])(const Gpu&, const Plan&) = {
      &launch_variant<Gpu, T, compiled_for(sizeof(T), choice_numbered(Number))>...};
  table[number_of(choice)](gpu, plan);
}

template <class T, class Gpu>
void launch_on_gpu(const Gpu& gpu, Plan& plan) {
  const KernelChoice choice = choose_kernel(plan, gpu.size());
  launch_choice<T>(gpu, plan, choice, std::make_index_sequence<kChoices>{});
}

}  // namespace ropewalk::detail
