#include "touch.hpp"

#include <algorithm>
#include <cstdint>

#include "touch_host.hpp"
#ifdef ROPEWALK_HAS_DEVICE
#include "touch_device.hpp"
#endif

namespace ropewalk::perf {

std::vector<Work> ways_to_touch(const Host& exec, const Moves& moves) {
  std::vector<Work> ways;
  for (const HostTouch way :
       {HostTouch{Prefetch::none, false}, HostTouch{Prefetch::to_level_1, false},
        HostTouch{Prefetch::to_level_2, false}, HostTouch{Prefetch::to_level_1, true},
        HostTouch{Prefetch::to_level_2, true}}) {
    ways.emplace_back([=] {
      Kokkos::parallel_for("perf::touch", Kokkos::RangePolicy<Host>(exec, 0, moves.tokens),
                           [&](std::int64_t token) { touch_token(moves, token, way); });
    });
  }
  return ways;
}

#ifdef ROPEWALK_HAS_DEVICE
namespace {

template <class Functor>
void add_block_sizes(std::vector<Work>& ways, const Device& exec, const Functor& touch) {
  ways.emplace_back([=] {
    detail::for_each_item<Kokkos::LaunchBounds<128>>(exec, "perf::touch", touch.items, touch);
  });
  ways.emplace_back([=] {
    detail::for_each_item<Kokkos::LaunchBounds<32>>(exec, "perf::touch", touch.items, touch);
  });
  // Only a TeamPolicy lets a larger block be chosen.
  ways.emplace_back([=] {
    using Light = Kokkos::Experimental::WorkItemProperty::HintLightWeight_t;
    constexpr int size = 512;
    const auto teams = static_cast<int>((touch.items + size - 1) / size);
    Kokkos::parallel_for("perf::touch", Kokkos::TeamPolicy<Device, Light>(exec, teams, size),
                         touch);
  });
}

template <Way With>
void add_ways(std::vector<Work>& ways, const Device& exec, const Moves& moves) {
  if (moves.list.size() <= 2) return add_block_sizes(ways, exec, Touch<2, With>(moves));
  add_block_sizes(ways, exec, Touch<4, With>(moves));
}

}  // namespace

std::vector<Work> ways_to_touch(const Device& exec, const Moves& moves) {
  std::int64_t sizes = 0;
  for (const Move& move : moves.list) {
    sizes |= move.bytes | move.head_stride | move.token_stride |
             move.target_head_stride * move.shrinks_by;
  }
  std::vector<Work> ways;
  if (sizes % 16 != 0) {
    add_ways<Way{.bytes = 2, .depth = 8}>(ways, exec, moves);
    return ways;
  }
  add_ways<Way{}>(ways, exec, moves);
  add_ways<Way{.depth = 2}>(ways, exec, moves);
  add_ways<Way{.depth = 4}>(ways, exec, moves);
  add_ways<Way{.cached = true}>(ways, exec, moves);
  add_ways<Way{.depth = 2, .cached = true}>(ways, exec, moves);
  const auto every_move = [&](const auto& is_so) {
    return std::all_of(moves.list.begin(), moves.list.end(), is_so);
  };
  if (every_move([](const Move& move) { return move.bytes % 32 == 0; })) {
    add_ways<Way{.halves = 2}>(ways, exec, moves);
    add_ways<Way{.halves = 2, .cached = true}>(ways, exec, moves);
    add_ways<Way{.depth = 2, .halves = 2}>(ways, exec, moves);
    add_ways<Way{.depth = 4, .halves = 2}>(ways, exec, moves);
  }
  if (every_move([&](const Move& move) { return move.heads == moves.list[0].heads; })) {
    add_ways<Way{.depth = 2, .abreast = true, .cached = true}>(ways, exec, moves);
    add_ways<Way{.depth = 4, .abreast = true}>(ways, exec, moves);
  }
  return ways;
}
#endif

}  // namespace ropewalk::perf
