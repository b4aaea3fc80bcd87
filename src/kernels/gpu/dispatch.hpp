#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "kernels/gpu/channel_kernel.hpp"
#include "kernels/gpu/kernel_list.hpp"
#include "kernels/gpu/team_kernel.hpp"
#include "kernels/gpu/tile_kernel.hpp"

// From an entry of the list to a running kernel. A `Gpu` has size(), for_each_thread() and
// for_each_team(); the library's is in runtime/kokkos_gpu.hpp, and the tests have one on a CPU.
namespace ropewalk::detail {

/// Threads are counted in 31 bits, which is faster. The rare call that has more takes several
/// launches: launch(first token, tokens).
template <class Launch>
void in_launches(std::int64_t tokens, std::int64_t most, const Launch& launch) {
  most = std::min<std::int64_t>(most, 1 << 30);
  for (std::int64_t first = 0; first < tokens; first += most) {
    launch(first, static_cast<std::uint32_t>(std::min(most, tokens - first)));
  }
}

template <class V, int Heads, LaunchBounds Bounds, class Gpu>
void launch_channels(const Gpu& gpu, const Plan& plan) {
  const ThreadOrder order = order_threads(plan, V::kPack, Heads, gpu.size().warp);
  const std::int64_t most = std::int64_t{INT32_MAX / order.run_threads} * order.run_tokens;
  in_launches(plan.tokens, most, [&](std::int64_t first, std::uint32_t tokens) {
    gpu.template for_each_thread<Bounds>(divide_up(tokens, order.run_tokens) * order.run_threads,
                                         ChannelKernel<V, Heads>(plan, order, first, tokens));
  });
}

template <class V, LaunchBounds Bounds, class Gpu>
void launch_tiles(const Gpu& gpu, const Plan& plan) {
  static_assert(Bounds.block_threads == kTileThreads);
  // No call has more teams than channels. Each launch starts with a whole token pack.
  const auto most = static_cast<std::int64_t>(INT32_MAX / channels_of_a_token(plan)) / 64 * 64;
  in_launches(plan.tokens, most, [&](std::int64_t first, std::uint32_t tokens) {
    Tiling tilings[kMaxTensors];
    std::uint32_t teams = 0;
    for (int i = 0; i < plan.tensor_count; ++i) {
      tilings[i] = tiling_of(plan, plan.tensors[i], V::kPack, tokens, gpu.size());
      teams += tilings[i].teams;
    }
    gpu.template for_each_team<Bounds>({teams, kTileThreads},
                                       TileKernel<V>(plan, tilings, first, tokens));
  });
}

template <class V, LaunchBounds Bounds, class Gpu>
void launch_teams(const Gpu& gpu, const Plan& plan) {
  const TeamOrder order = order_teams(plan, V::kPack, gpu.size());
  const std::uint32_t run_tokens = order.run_tokens;
  const std::int64_t most_runs = std::max(INT32_MAX / order.team_size / order.run_teams, 1U);
  in_launches(plan.tokens, most_runs * run_tokens, [&](std::int64_t first, std::uint32_t tokens) {
    gpu.template for_each_team<Bounds>(
        {divide_up(tokens, run_tokens) * order.run_teams, order.team_size, order.scratch_lines},
        TeamKernel<V>(plan, order, first, tokens));
  });
}

template <class T, Object O, std::size_t Number, class Gpu>
void launch_entry([[maybe_unused]] const Gpu& gpu, [[maybe_unused]] Plan& plan) {
  constexpr KernelEntry entry = kKernels[Number];
  if constexpr (object_of(entry) == O && (entry.types & sizeof(T)) != 0) {
    constexpr int pack = pack_of(entry, sizeof(T));
    constexpr int heads = heads_for_each_thread(entry.threads);
    constexpr bool in_channels = entry.mapping == Mapping::channels;
    constexpr bool in_teams = entry.mapping == Mapping::teams;
    constexpr bool evicts_first = in_channels && heads == 1 && entry.cache != CacheAxis::any;
    using V = Variant<T, pack, entry.angles, entry.cache, entry.steps,
                      std::conditional_t<entry.pack_bytes == 0, std::int64_t, std::uint32_t>,
                      in_channels || (in_teams && !entry.loops),
                      in_teams ? Eviction::as_planned
                               : (evicts_first ? Eviction::first : Eviction::as_planned),
                      in_teams || entry.threads == Threads::batches>;
    constexpr int pairs = in_teams ? kPairsAtOnce : pack;
    plan.rotation.table_is_packable = table_is_packable(plan, pairs, Alignment::required) &&
                                      (!in_teams || plan.rotation.pairs % pairs == 0);
    if constexpr (in_channels) {
      launch_channels<V, heads, entry.bounds>(gpu, plan);
    } else if constexpr (entry.mapping == Mapping::tiles) {
      launch_tiles<V, entry.bounds>(gpu, plan);
    } else {
      launch_teams<std::conditional_t<entry.threads == Threads::one_head, WithOneRow<V>, V>,
                   entry.bounds>(gpu, plan);
    }
  }
}

/// `entry` is one of those of T and O, which are compiled together.
template <class T, Object O, class Gpu>
void launch_entry(const Gpu& gpu, Plan& plan, std::size_t entry) {
  [&]<std::size_t... Number>(std::index_sequence<Number...>) {
    static constexpr void (*table[])(const Gpu&, Plan&) = {&launch_entry<T, O, Number, Gpu>...};
    table[entry](gpu, plan);
  }
  (std::make_index_sequence<kKernels.size()>{});
}

}  // namespace ropewalk::detail
