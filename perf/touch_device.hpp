#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <utility>

#include "launch/device_items.hpp"
#include "moves.hpp"
#include "plan/divisor.hpp"
#include "primitives/memory.hpp"

// The GPU kernels that move a job's bytes with no arithmetic.
namespace ropewalk::perf {

using detail::Division;
using detail::Divisor;
using detail::step_near;

/// A Move in few bytes, since a GPU waits for each line of a kernel's arguments.
struct NearMove {
  char* source = nullptr;
  char* target = nullptr;
  const std::int64_t* target_offsets = nullptr;
  std::uint32_t token_stride = 0;
  std::uint32_t head_stride = 0;
  std::uint32_t target_token_stride = 0;
  std::uint32_t target_head_stride = 0;
  std::uint32_t target_piece_stride = 0;
  std::uint16_t heads = 0;
  std::uint8_t shrinks_by = 1;
  bool writes_back = false;
};

template <class Narrow = std::uint32_t>
Narrow narrowed(std::int64_t value) {
  if (!std::in_range<Narrow>(value)) throw std::runtime_error("the rows are too large for touch");
  return static_cast<Narrow>(value);
}

inline NearMove near_move(const Move& move, int piece_bytes) {
  const std::int64_t chunks = move.target_chunk_stride;
  return {move.source,
          move.target,
          move.target_offsets,
          narrowed(move.token_stride),
          narrowed(move.head_stride),
          narrowed(move.target_token_stride),
          narrowed(move.target_head_stride),
          narrowed(chunks != 0 ? chunks : piece_bytes >> (move.shrinks_by / 2)),
          narrowed<std::uint16_t>(move.heads),
          narrowed<std::uint8_t>(move.shrinks_by),
          move.writes_back};
}

struct Way {
  int bytes = 16;        ///< Of a piece.
  int depth = 1;         ///< Heads for each thread.
  int halves = 1;        ///< With 2, a thread takes a piece from each half of a row.
  bool abreast = false;  ///< Neighbouring threads cross a head of every move.
  bool cached = false;
};

/// A thread loads all its pieces before it stores any.
template <int MaxMoves, Way With>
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
    NearMove move;
  };

  Divisor per_token;
  Divisor per_head;
  std::uint32_t items = 0;
  std::uint32_t begins[MaxMoves];
  Part parts[MaxMoves];

  explicit Touch(const Moves& moves) {
    std::fill_n(begins, MaxMoves, UINT32_MAX);
    std::uint32_t begin = 0;
    Part* next = parts;
    for (const Move& move : moves.list) {
      const auto lanes = static_cast<std::uint32_t>(move.bytes / kBytes / kHalves);
      const auto groups = static_cast<std::uint32_t>((move.heads + kDepth - 1) / kDepth);
      begins[next - parts] = begin;
      *next++ = {begin, groups, Divisor(lanes), near_move(move, kBytes)};
      begin += kAbreast ? lanes : lanes * groups;
    }
    per_head = Divisor(begin);
    per_token = Divisor(kAbreast ? begin * parts[0].groups : begin);
    items = static_cast<std::uint32_t>(moves.tokens * per_token.value());
  }

  KOKKOS_FORCEINLINE_FUNCTION void operator()(
      const Kokkos::TeamPolicy<detail::Device>::member_type& team) const {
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
    for (int i = 1; i < MaxMoves; ++i) which = place >= begins[i] ? i : which;
    const Part& part = parts[which];
    const NearMove& move = part.move;
    const auto [group, lane] = kAbreast ? Division{common_group, place - part.begin}
                                        : part.lanes.divide(place - part.begin);
    char* source = step_near(move.source, token, move.token_stride);
    char* target = move.target_offsets != nullptr
                       ? move.target + move.target_offsets[token]
                       : step_near(move.target, token, move.target_token_stride);
    Piece<kBytes> held[kPieces];
    ROPEWALK_UNROLL
    for (int pass = 0; pass < 2 * kPieces; ++pass) {
      const int i = pass % kPieces;
      const std::uint32_t head = group + i / kHalves * part.groups;
      const std::uint32_t column = lane + i % kHalves * part.lanes.value();
      if (i >= kHalves && head >= move.heads) continue;
      char* from = step_near(source, head, move.head_stride) + column * kBytes;
      if (pass < kPieces) {
        detail::load_once<kCached>(held[i], from);
        continue;
      }
      if (move.writes_back) detail::store_once<kCached>(from, held[i]);
      if (move.target == nullptr) continue;
      char* row = step_near(target, head, move.target_head_stride);
      store(step_near(row, column, move.target_piece_stride), held[i], move.shrinks_by);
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

}  // namespace ropewalk::perf
