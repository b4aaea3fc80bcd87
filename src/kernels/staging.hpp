#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/unit.hpp"
#include "ropewalk/detail/steps/norm.hpp"
#include "ropewalk/detail/steps/rotate.hpp"

// What a team keeps in scratch memory: some heads of one tensor, for some neighbouring tokens.
namespace ropewalk::detail {

/// Scratch memory is counted in these.
struct alignas(16) ScratchLine {
  std::byte bytes[16];
};

/// What a team has found out about one of its tokens.
template <class E, class Int>
struct StagedToken {
  BasicSlot<Int> slot;
  E position_factor = 1;
  bool is_live = false;
  IndexKind bad_index = IndexKind::none;
  std::int64_t bad_value = 0;

  // For a norm across heads.
  double squares = 0;  ///< Of the heads so far.
  E norm_factor = 0;
};

inline constexpr std::uint32_t kStagedTokenBytes = sizeof(StagedToken<double, std::int64_t>);

/// Up to this many lanes share a head or a group, each with some neighbouring channels.
inline constexpr std::uint32_t kMostLanes = 32;
inline constexpr std::uint32_t kChannelsOfALane = kNormBlock / kMostLanes;

/// Some heads of a tensor.
struct HeadRange {
  std::uint32_t first;
  std::uint32_t count;
};

/// In a pass, a thread keeps to one token. It takes every `columns`th unit of every `heads`th head.
struct ThreadGrid {
  Divisor columns{};
  std::uint32_t heads = 1;
};

/// A thread's token, and its first unit and head.
struct GridPlace {
  std::uint32_t token;
  std::uint32_t column;
  std::uint32_t head;  ///< UINT32_MAX for a thread that is left over.
};

/// The defaults suit a team of one thread.
struct Staging {
  std::uint32_t token_bits = 0;  ///< A team has 2^token_bits tokens.
  std::uint32_t heads = 0;       ///< Of each token, at a time.
  std::uint32_t rotary_dim = 0;
  std::uint32_t rotary_offset = 0;

  // In bytes. The tokens come first. A pitch of 0 means that they do not fit, or are not needed.
  std::uint32_t moments_start = 0;
  std::uint32_t turns_start = 0;
  std::uint32_t turns_pitch = 0;  ///< From one token's to the next's.
  std::uint32_t heads_start = 0;
  std::uint32_t heads_pitch = 0;  ///< From one row to the next.

  ThreadGrid units{};
  ThreadGrid pairs{};  ///< In half packs.
  ThreadGrid group_lanes{};
  std::uint32_t groups = 0;  ///< In a head.
  std::uint8_t norm_lane_bits = 0;
  std::uint8_t group_lane_bits = 0;

  // Where tokens are neighbours in memory, neighbouring threads take neighbouring tokens.
  bool loads_along_tokens = false;
  std::uint8_t stores_along_tokens = 0;  ///< Destinations.

  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t tokens() const { return 1U << token_bits; }

  /// A row is one head of one token.
  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t row(std::uint32_t token, std::uint32_t head) const {
    return (head << token_bits) + token;
  }

  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t token_of(std::uint32_t row) const {
    return row & (tokens() - 1);
  }
  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t head_of(std::uint32_t row) const {
    return row >> token_bits;
  }

  [[nodiscard]] ROPEWALK_FUNCTION GridPlace place(const ThreadGrid& grid, std::uint32_t rank,
                                                  bool along_tokens) const {
    const auto [rest, column] = grid.columns.divide(along_tokens ? rank >> token_bits : rank);
    const std::uint32_t head = along_tokens ? rest : rest >> token_bits;
    return {(along_tokens ? rank : rest) & (tokens() - 1), column,
            head < grid.heads ? head : UINT32_MAX};
  }

  /// Lays out scratch memory for these tokens and heads, and returns its size.
  std::uint64_t lay_out(std::uint32_t bytes_of_moments) {
    const auto in_lines = [](std::uint64_t bytes) { return (bytes + 15) / 16 * 16; };
    const std::uint64_t rows = std::uint64_t{heads} << token_bits;
    moments_start = in_lines(kStagedTokenBytes << token_bits);
    turns_start = moments_start + in_lines(rows * bytes_of_moments);
    heads_start = turns_start + (turns_pitch << token_bits);
    return heads_start + rows * heads_pitch;
  }
};

/// The channels of one row in scratch memory.
template <class T>
struct StagedRow {
  std::byte* scratch;
  std::uint32_t offset;

  [[nodiscard]] ROPEWALK_FUNCTION StagedRow from(std::uint32_t channel) const {
    return {scratch, offset + channel * std::uint32_t{sizeof(T)}};
  }

  [[nodiscard]] ROPEWALK_FUNCTION void* address(std::uint32_t channel) const {
    return scratch + from(channel).offset;
  }

  template <int N>
  [[nodiscard]] ROPEWALK_FUNCTION Bits<T, N> pack(std::uint32_t channel) const {
    return arch::load_from_scratch<Bits<T, N>>(address(channel));
  }

  template <int N>
  [[nodiscard]] ROPEWALK_FUNCTION Two<Bits<T, N>> packs(const Unit& unit) const {
    return {pack<N>(unit.first), pack<N>(unit.second)};
  }

  template <class P>
  ROPEWALK_FUNCTION void keep(std::uint32_t channel, const P& pack) const {
    arch::store_to_scratch(address(channel), pack);
  }

  template <class P>
  ROPEWALK_FUNCTION void keep(const Unit& unit, const Two<P>& both) const {
    keep(unit.first, both.first);
    keep(unit.second, both.second);
  }
};

/// A team's scratch memory, with the types of what lies in it.
template <class T, class Int>
class StagedMemory {
 public:
  using Token = StagedToken<Real<T>, Int>;

  ROPEWALK_FUNCTION StagedMemory(ScratchLine* lines, const Staging& staging)
      : bytes_(reinterpret_cast<std::byte*>(lines)), staging_(staging) {}

  [[nodiscard]] ROPEWALK_FUNCTION Token& token(std::uint32_t i) const {
    return reinterpret_cast<Token*>(bytes_)[i];
  }

  [[nodiscard]] ROPEWALK_FUNCTION Moments<Real<T>>& moments(std::uint32_t row) const {
    return reinterpret_cast<Moments<Real<T>>*>(bytes_ + staging_.moments_start)[row];
  }

  [[nodiscard]] ROPEWALK_FUNCTION StagedRow<T> row(std::uint32_t number) const {
    return {bytes_, staging_.heads_start + number * staging_.heads_pitch};
  }

  /// For a unit of two packs of N.
  template <int N>
  [[nodiscard]] ROPEWALK_FUNCTION Turn<T, N> turn(std::uint32_t token, const Unit& unit) const {
    const auto pairs_from = [&](std::uint32_t start) {
      const auto row = turns_of(token).from(start);
      if constexpr (N == 1) {
        return row.template pack<1>(unit.lower_pair);
      } else {
        return Two<Bits<Real<T>, N / 2>>{row.template pack<N / 2>(unit.lower_pair),
                                         row.template pack<N / 2>(unit.upper_pair)};
      }
    };
    return {bit_cast<Reals<T, N>>(pairs_from(0)),
            bit_cast<Reals<T, N>>(pairs_from(staging_.rotary_dim / 2))};
  }

  /// For neighbouring pairs.
  template <class P>
  ROPEWALK_FUNCTION void keep_turn(std::uint32_t token, std::uint32_t pair,
                                   const Two<P>& turn) const {
    turns_of(token).keep(pair, turn.first);
    turns_of(token).keep(pair + staging_.rotary_dim / 2, turn.second);
  }

 private:
  /// Its cosines, and then its sines.
  [[nodiscard]] ROPEWALK_FUNCTION StagedRow<Real<T>> turns_of(std::uint32_t token) const {
    return {bytes_, staging_.turns_start + token * staging_.turns_pitch};
  }

  std::byte* bytes_;
  const Staging& staging_;
};

}  // namespace ropewalk::detail
