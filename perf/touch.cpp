#include "touch.hpp"

#include <cstdint>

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

using detail::Divisor;
constexpr int kMaxMoves = 4;

/// A thread moves `Depth` pieces of `Bytes`, all loaded before any is stored.
template <int Bytes, int Depth, bool Cached>
struct Touch {
  template <int Size>
  using Piece = detail::Bits<std::uint8_t, (Size > 0 ? Size : 1)>;

  struct Part {
    std::uint32_t begin = 0;
    std::uint32_t threads = 0;
    std::uint32_t pieces = 0;
    Divisor<std::uint32_t> per_row;
    Move move;
  };

  Divisor<std::uint32_t> per_token;
  std::uint32_t items = 0;
  std::uint32_t begins[kMaxMoves] = {0, UINT32_MAX, UINT32_MAX, UINT32_MAX};
  Part parts[kMaxMoves];

  explicit Touch(const Moves& moves) {
    std::uint32_t begin = 0;
    Part* next = parts;
    for (const Move& move : moves.list) {
      const auto per_row = static_cast<std::uint32_t>(move.bytes / Bytes);
      const auto pieces = static_cast<std::uint32_t>(per_row * move.heads);
      *next = {begin, (pieces + Depth - 1) / Depth, pieces, Divisor<std::uint32_t>(per_row), move};
      begins[next - parts] = begin;
      begin += next++->threads;
    }
    per_token = Divisor<std::uint32_t>(begin);
    items = static_cast<std::uint32_t>(moves.tokens * begin);
  }

  KOKKOS_FORCEINLINE_FUNCTION void operator()(
      const Kokkos::TeamPolicy<Device>::member_type& team) const {
    const std::uint32_t item = team.league_rank() * team.team_size() + team.team_rank();
    if (item < items) (*this)(item);
  }

  KOKKOS_FORCEINLINE_FUNCTION void operator()(std::uint32_t item) const {
    const auto [token, within] = per_token.divide(item);
    int which = 0;
    for (int i = 1; i < kMaxMoves; ++i) which = within >= begins[i] ? i : which;
    const Part& part = parts[which];
    const Move& move = part.move;
    const std::int64_t offset = move.target_offsets != nullptr ? move.target_offsets[token]
                                                               : token * move.target_token_stride;
    const std::int64_t step =
        move.target_chunk_stride != 0 ? move.target_chunk_stride : Bytes >> (move.shrinks_by / 2);
    Piece<Bytes> held[Depth];
    ROPEWALK_UNROLL
    for (int pass = 0; pass < 2 * Depth; ++pass) {
      const std::uint32_t piece = within - part.begin + pass % Depth * part.threads;
      if (Depth > 1 && piece >= part.pieces) continue;
      const auto [head, column] = part.per_row.divide(piece);
      char* from =
          move.source + token * move.token_stride + head * move.head_stride + column * Bytes;
      if (pass < Depth) {
        detail::load_once<Cached>(held[pass], from);
        continue;
      }
      if (move.writes_back) detail::store_once<Cached>(from, held[pass - Depth]);
      if (move.target == nullptr) continue;
      store(move.target + offset + head * move.target_head_stride + column * step,
            held[pass - Depth], move.shrinks_by);
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION static void store(char* to, const Piece<Bytes>& piece,
                                                int shrinks_by) {
    if (shrinks_by == 1) return detail::store_once<Cached>(to, piece);
    const auto half = detail::bit_cast<detail::Elements<Piece<Bytes / 2>, 2>>(piece).at[0];
    if constexpr (Bytes > 2) {
      if (shrinks_by == 4) return detail::store_once<Cached>(to, Piece<4>{{half.lane[0]}});
    }
    detail::store_once<Cached>(to, half);
  }
};

template <int Bytes, int Depth, bool Cached = false>
void add_ways(std::vector<Work>& ways, const Device& exec, const Moves& moves) {
  using Light = Kokkos::Experimental::WorkItemProperty::HintLightWeight_t;
  const Touch<Bytes, Depth, Cached> touch(moves);
  ways.emplace_back([=] {
    using Range = Kokkos::RangePolicy<Device, Kokkos::IndexType<std::uint32_t>, Light>;
    Kokkos::parallel_for("perf::touch", Range(exec, 0, touch.items), touch);
  });
  // Only a TeamPolicy lets the size of a block be chosen.
  for (const int size : {32, 512}) {
    ways.emplace_back([=] {
      const auto teams = static_cast<int>((touch.items + size - 1) / size);
      Kokkos::parallel_for("perf::touch", Kokkos::TeamPolicy<Device, Light>(exec, teams, size),
                           touch);
    });
  }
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
    add_ways<2, 8>(ways, exec, moves);
    return ways;
  }
  add_ways<16, 1>(ways, exec, moves);
  add_ways<16, 2>(ways, exec, moves);
  add_ways<16, 4>(ways, exec, moves);
  add_ways<16, 1, true>(ways, exec, moves);
  add_ways<16, 2, true>(ways, exec, moves);
  return ways;
}
#endif

}  // namespace ropewalk::perf
