#include "touch.hpp"

#include <algorithm>
#include <cstdint>

#include "launch/device_items.hpp"
#include "plan/divisor.hpp"
#include "primitives/memory.hpp"
#include "touch_host.hpp"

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

using detail::Division;
using detail::Divisor;
constexpr int kMaxMoves = 4;

struct Way {
  int bytes = 16;        ///< Of a piece.
  int depth = 1;         ///< Heads for each thread.
  int halves = 1;        ///< With 2, a thread takes a piece from each half of a row.
  bool abreast = false;  ///< Neighbouring threads cross a head of every move.
  bool cached = false;
};

/// A thread loads all its pieces before it stores any.
template <Way With>
struct Touch {
  static constexpr int kBytes = With.bytes;
  static constexpr int kDepth = With.depth;
  static constexpr int kHalves = With.halves;
  static constexpr int kPieces = kDepth * kHalves;
  static constexpr bool kAbreast = With.abreast;
  static constexpr bool kCached = With.cached;

  template <int Size>
  using Piece = detail::Bits<std::uint8_t, (Size > 0 ? Size : 1)>;

  struct Part {
    std::uint32_t begin = 0;
    std::uint32_t groups = 0;
    Divisor lanes;
    Move move;
  };

  Divisor per_token;
  Divisor per_head;
  std::uint32_t items = 0;
  std::uint32_t begins[kMaxMoves] = {0, UINT32_MAX, UINT32_MAX, UINT32_MAX};
  Part parts[kMaxMoves];

  explicit Touch(const Moves& moves) {
    std::uint32_t begin = 0;
    Part* next = parts;
    for (const Move& move : moves.list) {
      const auto lanes = static_cast<std::uint32_t>(move.bytes / kBytes / kHalves);
      const auto groups = static_cast<std::uint32_t>((move.heads + kDepth - 1) / kDepth);
      begins[next - parts] = begin;
      *next++ = {begin, groups, Divisor(lanes), move};
      begin += kAbreast ? lanes : lanes * groups;
    }
    per_head = Divisor(begin);
    per_token = Divisor(kAbreast ? begin * parts[0].groups : begin);
    items = static_cast<std::uint32_t>(moves.tokens * per_token.value());
  }

  KOKKOS_FORCEINLINE_FUNCTION void operator()(
      const Kokkos::TeamPolicy<Device>::member_type& team) const {
    const std::uint32_t item = team.league_rank() * team.team_size() + team.team_rank();
    if (item < items) move_pieces(item);
  }

  KOKKOS_FORCEINLINE_FUNCTION void operator()(std::uint32_t item) const {
    move_pieces(item);
    detail::end_after_one_item();
  }

  KOKKOS_FORCEINLINE_FUNCTION void move_pieces(std::uint32_t item) const {
    const auto [token, within] = per_token.divide(item);
    const auto [common_group, place] = kAbreast ? per_head.divide(within) : Division{0, within};
    int which = 0;
    for (int i = 1; i < kMaxMoves; ++i) which = place >= begins[i] ? i : which;
    const Part& part = parts[which];
    const Move& move = part.move;
    const auto [group, lane] = kAbreast ? Division{common_group, place - part.begin}
                                        : part.lanes.divide(place - part.begin);
    const std::int64_t offset = move.target_offsets != nullptr ? move.target_offsets[token]
                                                               : token * move.target_token_stride;
    const std::int64_t step =
        move.target_chunk_stride != 0 ? move.target_chunk_stride : kBytes >> (move.shrinks_by / 2);
    Piece<kBytes> held[kPieces];
    ROPEWALK_UNROLL
    for (int pass = 0; pass < 2 * kPieces; ++pass) {
      const int i = pass % kPieces;
      const std::uint32_t head = group + i / kHalves * part.groups;
      const std::uint32_t column = lane + i % kHalves * part.lanes.value();
      if (i >= kHalves && head >= move.heads) continue;
      char* from =
          move.source + token * move.token_stride + head * move.head_stride + column * kBytes;
      if (pass < kPieces) {
        detail::load_once<kCached>(held[i], from);
        continue;
      }
      if (move.writes_back) detail::store_once<kCached>(from, held[i]);
      if (move.target == nullptr) continue;
      store(move.target + offset + head * move.target_head_stride + column * step, held[i],
            move.shrinks_by);
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION static void store(char* to, const Piece<kBytes>& piece,
                                                int shrinks_by) {
    if (shrinks_by == 1) return detail::store_once<kCached>(to, piece);
    const auto half = detail::bit_cast<detail::Elements<Piece<kBytes / 2>, 2>>(piece).at[0];
    if constexpr (kBytes > 2) {
      if (shrinks_by == 4) return detail::store_once<kCached>(to, Piece<4>{{half.lane[0]}});
    }
    detail::store_once<kCached>(to, half);
  }
};

template <Way With>
void add_ways(std::vector<Work>& ways, const Device& exec, const Moves& moves) {
  const Touch<With> touch(moves);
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
  }
  if (every_move([&](const Move& move) { return move.heads == moves.list[0].heads; })) {
    add_ways<Way{.depth = 2, .abreast = true}>(ways, exec, moves);
    add_ways<Way{.depth = 4, .abreast = true}>(ways, exec, moves);
  }
  return ways;
}
#endif

}  // namespace ropewalk::perf
