#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/unit.hpp"
#include "ropewalk/detail/steps/norm.hpp"
#include "ropewalk/detail/steps/rotate.hpp"

// What a team keeps in scratch memory: some heads of one tensor, for some neighbouring tokens.
namespace ropewalk::detail {

/// Scratch memory is counted in these.
/// A background copy to a row that starts anywhere else loads its sectors twice.
struct alignas(128) ScratchLine {
  std::byte bytes[128];
};

/// What a team has found out about one of its tokens.
template <class E, class Int>
struct alignas(16) StagedToken {
  BasicSlot<Int> slot;
  E position_factor = 1;
  bool is_live = false;
  IndexKind bad_index = IndexKind::none;
  std::int64_t bad_value = 0;
};

inline constexpr std::uint32_t kStagedTokenBytes = sizeof(StagedToken<double, std::int64_t>);

/// A thread works out the angles of this many pairs at a time.
inline constexpr std::uint32_t kPairsAtOnce = 4;

/// Some heads of a tensor.
struct HeadRange {
  std::uint32_t first;
  std::uint32_t count;
};

/// What a pass does to each unit on its way through a thread's registers.
struct UnitSteps {
  bool rotates = false;
  bool scales = false;
  bool keeps = false;     ///< The result, in scratch memory.
  bool is_plain = false;  ///< It at most rotates, and stores to the target alone, in T.
  bool along_tokens = false;
  std::uint8_t to = 0;  ///< Destinations.
};

/// A row is one head of one token. Rows and threads both go by head, and then by token. The
/// defaults suit a team of one thread.
struct Staging {
  std::uint32_t lane_bits = 0;   ///< 2^lane_bits neighbouring threads share a row.
  std::uint32_t token_bits = 0;  ///< A team has 2^token_bits tokens.
  std::uint32_t head_step = 1;   ///< From one of a thread's heads to its next.
  std::uint32_t heads = 0;       ///< Of each token, at a time.

  // In bytes. The tokens come first. A pitch of 0 means that they do not fit, or are not needed.
  std::uint32_t moments_start = 0;
  std::uint32_t turns_start = 0;
  std::uint32_t turns_pitch = 0;   ///< From one token's to the next's.
  std::uint32_t sines_offset = 0;  ///< From its cosines.
  std::uint32_t heads_start = 0;
  std::uint32_t heads_pitch = 0;  ///< From one row to the next.
  std::uint32_t row_step = 0;     ///< From one of a thread's rows to its next.

  std::uint32_t groups = 0;        ///< In a head.
  std::uint32_t group_lanes = 1;   ///< They share a group.
  bool lanes_hold_groups = false;  ///< Each lane's neighbouring channels are of one group.
  bool rotates_packs = true;       ///< Or else the rotary width or offset splits a pack.

  // Where tokens are neighbours in memory, neighbouring threads take neighbouring tokens.
  bool loads_along_tokens = false;
  std::uint8_t stores_along_tokens = 0;  ///< Destinations.

  // plan_passes() sets these.
  std::uint16_t hadamard = 0;       ///< The block of the tensor's transform.
  std::uint8_t lanes_that_add = 1;  ///< In a norm across heads.
  bool rotates_before_norm = false;
  bool rotates_apart = false;  ///< After any norm, but in a pass of its own.
  bool meets_early = false;    ///< At a barrier before the last pass.
  bool has_second_store = false;
  UnitSteps last{};
  std::uint8_t second_destination = 0;  ///< It lies the other way round.

  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t tokens() const { return 1U << token_bits; }

  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t row(std::uint32_t token, std::uint32_t head) const {
    return (head << token_bits) + token;
  }

  /// Lays out scratch memory for these tokens and heads, and returns its size.
  std::uint64_t lay_out(std::uint32_t bytes_of_moments);

  /// Decides which pass takes each step, once the rest is set.
  void plan_passes(const Plan& plan, const Tensor& tensor);
};

/// The channels of one row in scratch memory.
template <class T>
struct StagedRow {
  std::byte* scratch;
  std::uint32_t offset;

  [[nodiscard]] ROPEWALK_FUNCTION void* address(std::uint32_t channel) const {
    return scratch + (offset + channel * std::uint32_t{sizeof(T)});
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

  [[nodiscard]] ROPEWALK_FUNCTION Moments<Real<T>>& moments(std::uint32_t token,
                                                            std::uint32_t head) const {
    auto* all = reinterpret_cast<Moments<Real<T>>*>(bytes_ + staging_.moments_start);
    return all[staging_.row(token, head)];
  }

  [[nodiscard]] ROPEWALK_FUNCTION StagedRow<T> row(std::uint32_t token, std::uint32_t head) const {
    return {bytes_, staging_.heads_start + staging_.row(token, head) * staging_.heads_pitch};
  }

  /// For a unit of two packs of N.
  template <int N>
  [[nodiscard]] ROPEWALK_FUNCTION Turn<T, N> turn(std::uint32_t token, const Unit& unit) const {
    const auto pairs_of = [&](const StagedRow<Real<T>>& row) {
      if constexpr (N == 1) {
        return row.template pack<1>(unit.lower_pair);
      } else {
        return Two<Bits<Real<T>, N / 2>>{row.template pack<N / 2>(unit.lower_pair),
                                         row.template pack<N / 2>(unit.upper_pair)};
      }
    };
    return {bit_cast<Reals<T, N>>(pairs_of(cosines(token))),
            bit_cast<Reals<T, N>>(pairs_of(sines(token)))};
  }

  ROPEWALK_FUNCTION void keep_turn(std::uint32_t token, std::uint32_t first_pair,
                                   const Turn<T, kPairsAtOnce>& turn) const {
    cosines(token).keep(first_pair, turn.first);
    sines(token).keep(first_pair, turn.second);
  }

 private:
  [[nodiscard]] ROPEWALK_FUNCTION StagedRow<Real<T>> cosines(std::uint32_t token) const {
    return {bytes_, staging_.turns_start + token * staging_.turns_pitch};
  }
  [[nodiscard]] ROPEWALK_FUNCTION StagedRow<Real<T>> sines(std::uint32_t token) const {
    return {bytes_, cosines(token).offset + staging_.sines_offset};
  }

  std::byte* bytes_;
  const Staging& staging_;
};

}  // namespace ropewalk::detail
