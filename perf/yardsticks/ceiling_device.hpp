#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <stdexcept>
#include <utility>

#include "spaces.hpp"
#include "yardsticks/moves.hpp"
#include "yardsticks/pieces.hpp"

// The GPU kernels that move a job's bytes with no arithmetic.
namespace ropewalk::perf {

/// A Move in few bytes, since a GPU waits for each line of a kernel's arguments.
struct SmallMove {
  char* source = nullptr;
  char* target = nullptr;
  const std::int64_t* target_offsets = nullptr;
  std::uint32_t token_stride = 0;
  std::uint32_t head_stride = 0;
  std::uint32_t target_token_stride = 0;
  std::uint32_t target_head_stride = 0;
  std::uint32_t target_chunk_stride = 0;
  std::uint16_t heads = 0;
  std::uint8_t shrinks_log2 = 0;
  bool writes_back = false;
};

template <class Narrow = std::uint32_t>
Narrow narrowed(std::int64_t value) {
  if (!std::in_range<Narrow>(value))
    throw std::runtime_error("the case is too large for the ceiling's kernels");
  return static_cast<Narrow>(value);
}

inline std::uint8_t log2_of(std::int64_t power_of_two) {
  return static_cast<std::uint8_t>(std::countr_zero(static_cast<std::uint64_t>(power_of_two)));
}

struct Way {
  int bytes = 16;        ///< Of a piece.
  int depth = 1;         ///< Heads for each thread.
  int halves = 1;        ///< With 2, a thread takes a piece from each half of a row.
  bool abreast = false;  ///< Neighbouring threads cross a head of every move.
  bool cached = false;
  bool splits = false;  ///< A piece may go to several chunks of the target, or to part of one.
};

/// A thread loads all its pieces before it stores any.
template <int MaxMoves, Way With>
struct Mover {
  static constexpr int kBytes = With.bytes;
  static constexpr int kDepth = With.depth;
  static constexpr int kHalves = With.halves;
  static constexpr int kPieces = kDepth * kHalves;
  static constexpr bool kAbreast = With.abreast;
  static constexpr bool kCached = With.cached;
  static constexpr bool kSplits = With.splits;

  struct Part {
    std::uint32_t begin = 0;
    std::uint32_t groups = 0;
    Divider lanes;
    std::uint32_t chunk_log2 = 0;
    SmallMove move;
  };

  Divider per_token;
  Divider per_head;
  std::uint32_t items = 0;
  std::uint32_t zero = 0;  ///< Hides from the compiler that a piece goes back where it came from.
  std::uint32_t begins[MaxMoves];
  Part parts[MaxMoves];

  explicit Mover(const Moves& moves) {
    std::fill_n(begins, MaxMoves, UINT32_MAX);
    std::uint32_t begin = 0;
    Part* next = parts;
    for (const Move& move : moves.list) {
      const auto lanes = static_cast<std::uint32_t>(move.bytes / kBytes / kHalves);
      const auto groups = static_cast<std::uint32_t>((move.heads + kDepth - 1) / kDepth);
      // An unbroken row counts as chunks that lie side by side, one for each piece.
      const bool is_unbroken = move.target_chunk_bytes == 0;
      const std::int64_t chunk =
          is_unbroken ? std::max(kBytes / move.shrinks_by, 1) : move.target_chunk_bytes;
      begins[next - parts] = begin;
      *next++ = {begin,
                 groups,
                 Divider(lanes),
                 log2_of(chunk),
                 {move.source, move.target, move.target_offsets, narrowed(move.token_stride),
                  narrowed(move.head_stride), narrowed(move.target_token_stride),
                  narrowed(move.target_head_stride),
                  narrowed(is_unbroken ? chunk : move.target_chunk_stride),
                  narrowed<std::uint16_t>(move.heads), log2_of(move.shrinks_by), move.writes_back}};
      begin += kAbreast ? lanes : lanes * groups;
    }
    per_head = Divider(begin);
    per_token = Divider(kAbreast ? begin * parts[0].groups : begin);
    items = narrowed<std::int32_t>(moves.tokens * per_token.divisor());
  }

  KOKKOS_FORCEINLINE_FUNCTION void operator()(
      const Kokkos::TeamPolicy<Device>::member_type& team) const {
    const std::uint32_t item = team.league_rank() * team.team_size() + team.team_rank();
    if (item < items) (*this)(item);
  }

  KOKKOS_FORCEINLINE_FUNCTION void operator()(std::uint32_t item) const {
    const auto [token, within] = per_token.divide(item);
    const auto [common_group, place] = kAbreast ? per_head.divide(within) : Division{0, within};
    int which = 0;
    for (int i = 1; i < MaxMoves; ++i) which = place >= begins[i] ? i : which;
    const Part& part = parts[which];
    const SmallMove& move = part.move;
    const auto [group, lane] = kAbreast ? Division{common_group, place - part.begin}
                                        : part.lanes.divide(place - part.begin);
    char* source = advanced(move.source, token, move.token_stride);
    char* target = move.target_offsets != nullptr
                       ? move.target + move.target_offsets[token]
                       : advanced(move.target, token, move.target_token_stride);
    Piece<kBytes> held[kPieces];
    ROPEWALK_PERF_UNROLL
    for (int pass = 0; pass < 2 * kPieces; ++pass) {
      const int i = pass % kPieces;
      const std::uint32_t head = group + i / kHalves * part.groups;
      const std::uint32_t column = lane + i % kHalves * part.lanes.divisor();
      if (i >= kHalves && head >= move.heads) continue;
      char* from = advanced(source, head, move.head_stride) + column * kBytes;
      if (pass < kPieces) {
        held[i] = load<kCached, kBytes>(from);
        continue;
      }
      if (move.writes_back) store<kCached>(from + zero, held[i]);
      if (move.target == nullptr) continue;
      char* row = advanced(target, head, move.target_head_stride);
      if constexpr (kSplits) {
        store_split(row, column, held[i], part);
      } else {
        store_whole(advanced(row, column, move.target_chunk_stride), held[i], move.shrinks_log2);
      }
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION static void store_whole(char* to, const Piece<kBytes>& piece,
                                                      int shrinks_log2) {
    if (shrinks_log2 == 0) return store<kCached>(to, piece);
    if (shrinks_log2 == 1) return store<kCached>(to, part_of<kBytes / 2>(piece, 0));
    store<kCached>(to, part_of<kBytes / 4>(piece, 0));
  }

  /// Stores in the widest unit that fits both a chunk and what is left of the piece after
  /// shrinking.
  template <int Unit = kBytes>
  KOKKOS_FORCEINLINE_FUNCTION static void store_split(char* row, std::uint32_t column,
                                                      const Piece<kBytes>& piece,
                                                      const Part& part) {
    const int length = kBytes >> part.move.shrinks_log2;
    const std::uint32_t chunk = 1U << part.chunk_log2;
    if constexpr (Unit > 1) {
      if (Unit > length || Unit > chunk) return store_split<Unit / 2>(row, column, piece, part);
    }
    ROPEWALK_PERF_UNROLL
    for (int i = 0; i < kBytes / Unit; ++i) {
      if (i > 0 && i * Unit >= length) continue;
      const std::uint32_t at = (column * kBytes >> part.move.shrinks_log2) + i * Unit;
      store<true>(
          advanced(row, at >> part.chunk_log2, part.move.target_chunk_stride) + (at & (chunk - 1)),
          part_of<Unit>(piece, i));
    }
  }
};

}  // namespace ropewalk::perf
