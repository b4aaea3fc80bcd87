#include "yardsticks/ceiling.hpp"

#include <algorithm>
#include <cstdint>
#include <string>

#include "yardsticks/ceiling_host.hpp"
#ifdef ROPEWALK_PERF_HAS_GPU
#include "yardsticks/ceiling_device.hpp"
#endif

namespace ropewalk::perf {
namespace {

const std::string kLabel = "perf::ceiling";

}  // namespace

std::vector<Work> ceiling_kernels(const Host& exec, const Moves& moves) {
  std::vector<Work> ways;
  for (const HostWay way :
       {HostWay{Prefetch::none, false}, HostWay{Prefetch::to_level_1, false},
        HostWay{Prefetch::to_level_2, false}, HostWay{Prefetch::to_level_1, true},
        HostWay{Prefetch::to_level_2, true}}) {
    ways.emplace_back([=] {
      Kokkos::parallel_for(kLabel, Kokkos::RangePolicy<Host>(exec, 0, moves.tokens),
                           [&](std::int64_t token) { move_token(moves, token, way); });
    });
  }
  return ways;
}

#ifdef ROPEWALK_PERF_HAS_GPU
namespace {

template <class Functor>
void add_block_sizes(std::vector<Work>& ways, const Device& exec, const Functor& mover) {
  ways.emplace_back(
      [=] { Kokkos::parallel_for(kLabel, LightRange<Device, 128>(exec, 0, mover.items), mover); });
  ways.emplace_back(
      [=] { Kokkos::parallel_for(kLabel, LightRange<Device, 32>(exec, 0, mover.items), mover); });
  // Only a TeamPolicy lets a larger block be chosen.
  ways.emplace_back([=] {
    constexpr int size = 512;
    const auto teams = static_cast<int>((mover.items + size - 1) / size);
    Kokkos::parallel_for(kLabel, Kokkos::TeamPolicy<Device, LightWeight>(exec, teams, size), mover);
  });
}

template <Way With>
void add_ways(std::vector<Work>& ways, const Device& exec, const Moves& moves) {
  if constexpr (!With.splits) {
    if (moves.list.size() <= 2) return add_block_sizes(ways, exec, Mover<2, With>(moves));
  }
  add_block_sizes(ways, exec, Mover<4, With>(moves));
}

template <class Test>
bool every_move(const Moves& moves, const Test& is_so) {
  return std::all_of(moves.list.begin(), moves.list.end(), is_so);
}

/// Whether rows can be read in pieces of `bytes`, and each piece's share of the target is aligned.
bool is_aligned(const Moves& moves, std::int64_t bytes) {
  return every_move(moves, [&](const Move& move) {
    const auto address = [](const char* pointer) {
      return reinterpret_cast<std::intptr_t>(pointer);
    };
    const std::int64_t read =
        address(move.source) | move.bytes | move.head_stride | move.token_stride;
    const std::int64_t written =
        address(move.target) | move.target_head_stride | move.target_token_stride;
    return (read | written * move.shrinks_by) % bytes == 0;
  });
}

/// For rows of 16-byte pieces that stay in one piece.
std::vector<Work> whole_piece_kernels(const Device& exec, const Moves& moves) {
  std::vector<Work> ways;
  add_ways<Way{}>(ways, exec, moves);
  add_ways<Way{.depth = 2}>(ways, exec, moves);
  add_ways<Way{.depth = 4}>(ways, exec, moves);
  add_ways<Way{.cached = true}>(ways, exec, moves);
  add_ways<Way{.depth = 2, .cached = true}>(ways, exec, moves);
  if (every_move(moves, [](const Move& move) { return move.bytes % 32 == 0; })) {
    add_ways<Way{.halves = 2}>(ways, exec, moves);
    add_ways<Way{.halves = 2, .cached = true}>(ways, exec, moves);
    add_ways<Way{.depth = 2, .halves = 2}>(ways, exec, moves);
    add_ways<Way{.depth = 4, .halves = 2}>(ways, exec, moves);
  }
  if (every_move(moves, [&](const Move& move) { return move.heads == moves.list[0].heads; })) {
    add_ways<Way{.depth = 2, .abreast = true, .cached = true}>(ways, exec, moves);
    add_ways<Way{.depth = 4, .abreast = true}>(ways, exec, moves);
  }
  return ways;
}

/// For all other rows. Where a target's chunks are small, narrow pieces may be the faster.
std::vector<Work> split_piece_kernels(const Device& exec, const Moves& moves) {
  std::vector<Work> ways;
  if (is_aligned(moves, 16)) {
    add_ways<Way{.splits = true}>(ways, exec, moves);
    add_ways<Way{.depth = 2, .cached = true, .splits = true}>(ways, exec, moves);
  }
  if (is_aligned(moves, 8))
    add_ways<Way{.bytes = 8, .depth = 2, .cached = true, .splits = true}>(ways, exec, moves);
  if (is_aligned(moves, 4))
    add_ways<Way{.bytes = 4, .depth = 4, .cached = true, .splits = true}>(ways, exec, moves);
  add_ways<Way{.bytes = 2, .depth = 8, .cached = true, .splits = true}>(ways, exec, moves);
  return ways;
}

}  // namespace

std::vector<Work> ceiling_kernels(const Device& exec, const Moves& moves) {
  const bool stays_whole = every_move(moves, [](const Move& move) {
    return move.target_chunk_bytes == 0 ? move.shrinks_by <= 4
                                        : move.target_chunk_bytes == 16 && move.shrinks_by == 1;
  });
  return stays_whole && is_aligned(moves, 16) ? whole_piece_kernels(exec, moves)
                                              : split_piece_kernels(exec, moves);
}
#endif

}  // namespace ropewalk::perf
