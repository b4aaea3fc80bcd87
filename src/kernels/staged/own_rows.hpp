#pragma once

#include <cstdint>

#include "kernels/reductions.hpp"
#include "kernels/staged/staging.hpp"
#include "kernels/tensor_steps.hpp"

namespace ropewalk::detail {

/// One thread's share of a team's rows: every head_step'th head of one token, which it shares with
/// its neighbouring lanes. The lanes keep their rows from pass to pass, so between passes they wait
/// only for each other. On a CPU, the team is one thread.
template <class V, class Team>
struct OwnRows {
  using T = typename V::Element;
  using Int = typename V::Int;
  static constexpr int N = V::kPack;

  /// The team's heads are in scratch memory together, their lanes can hold them, and nothing lies
  /// along the tokens.
  static constexpr bool kIsDirect = V::kHasContiguousRows;

  /// Whether the rotary width or offset may.
  static constexpr bool kMaySplitPacks =
      V::kRotates && N > 1 && !Team::kIsAlone && !(kIsDirect && V::kShifts);

  /// Whether a Hadamard transform may be needed. What reads a cache leaves it to the general
  /// kernels.
  static constexpr bool kMayTransform =
      V::kExtends || (V::kReadsCache && !kIsDirect && sizeof(T) > 1);

  /// Whether a lane has at most one of a head's units of packs of R.
  template <int R>
  static constexpr bool kTakesOne = kIsDirect && 2 * R >= kChannelsOfALane;

  /// A short call works out its addresses while it waits for the kernel before.
  static constexpr bool kPlansAhead = V::kHasOneRow && kTakesOne<N>;

  /// The `head` of a thread that has no rows.
  static constexpr std::uint32_t kNone = 1U << 31;

  const Team& team;
  const TensorSteps<V>& steps;
  const Staging& staging;
  StagedMemory<T, Int> scratch;
  Int first_token;
  std::uint32_t tokens;
  HeadRange heads;  ///< Those that are in scratch memory together.

  std::uint32_t lane = 0;
  std::uint32_t token = 0;  ///< Counted from the team's first, as is `head`.
  std::uint32_t head = 0;

  /// With `along_tokens`, neighbouring threads take neighbouring tokens, and so others' rows.
  [[nodiscard]] ROPEWALK_FUNCTION OwnRows shared_out([[maybe_unused]] bool along_tokens) const {
    OwnRows own = *this;
    if constexpr (!Team::kIsAlone) {
      const std::uint32_t rank = arch::kept(team.team_rank());
      own.lane = (along_tokens ? rank >> staging.token_bits : rank) & (lanes() - 1);
      own.token = (along_tokens ? rank : rank >> staging.lane_bits) & (staging.tokens() - 1);
      own.head = rank >> staging.lane_bits >> staging.token_bits;
      if (own.head >= step() || own.token >= tokens) own.head = kNone;
    }
    return own;
  }

  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t lanes() const {
    return Team::kIsAlone ? 1 : 1U << staging.lane_bits;
  }
  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t step() const {
    return Team::kIsAlone ? 1 : staging.head_step;
  }
  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t width() const { return steps.head().width; }
  [[nodiscard]] ROPEWALK_FUNCTION bool has_rows() const { return head < heads.count; }

  /// Heads from a cache need scratch memory only for some steps, and only the kernel for single
  /// elements serves heads that do not fit.
  [[nodiscard]] ROPEWALK_FUNCTION bool is_staged() const {
    return V::kGathers ? transforms() : (N > 1 && !V::kShifts) || staging.heads_pitch != 0;
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool transforms() const {
    return kMayTransform && staging.hadamard != 0;
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool rotates_packs() const {
    return !kMaySplitPacks || staging.rotates_packs;
  }
  [[nodiscard]] ROPEWALK_FUNCTION bool rotates_as_it_loads() const {
    return V::kShifts && rotates_packs() && !transforms();
  }
  [[nodiscard]] ROPEWALK_FUNCTION bool loads_along_tokens() const {
    return !kIsDirect && staging.loads_along_tokens && (V::kReadsCache || is_staged());
  }

  /// Returns when the lanes' rows are in scratch memory, as the pass before has left them.
  ROPEWALK_FUNCTION void wait_for_rows() const {
    team.wait_for_copies();
    team.warp_barrier();
  }

  /// What the team has looked up, once it has met at a barrier.
  [[nodiscard]] ROPEWALK_FUNCTION const auto& found() const { return scratch.token(token); }

  [[nodiscard]] ROPEWALK_FUNCTION Row<Int> row(std::uint32_t i,
                                               const BasicSlot<Int>& slot = {}) const {
    return {first_token + token, heads.first + i, slot};
  }

  /// Calls body(index) for this lane's share of `count` units of packs of R.
  template <int R, class Body>
  ROPEWALK_FUNCTION void share_out(std::uint32_t count, const Body& body) const {
    ROPEWALK_NO_UNROLL
    for (std::uint32_t index = lane; index < count; index += lanes()) {
      body(index);
      if (kTakesOne<R>) break;
    }
  }

  /// The scale that the caller gave for the first own head.
  [[nodiscard]] ROPEWALK_FUNCTION float first_scale() const {
    return has_rows() ? steps.load_scale(row(head)) : 1;
  }

  /// Neighbouring lanes have neighbouring packs.
  [[nodiscard]] ROPEWALK_FUNCTION Unit two_packs_from(std::uint32_t first) const {
    return {first, first + N * lanes() < width() ? first + N * lanes() : first};
  }

  /// Calls body(unit) for this lane's channels, two packs at a time.
  template <class Body>
  ROPEWALK_FUNCTION void for_each_two_packs(const Body& body) const {
    ROPEWALK_NO_UNROLL
    for (std::uint32_t first = N * lane; first < width(); first += 2 * N * lanes()) {
      body(two_packs_from(first));
      if (kTakesOne<N>) break;
    }
  }

  /// Calls body(i, row) for each own head i and its row in scratch memory. There must be one.
  template <class Body>
  ROPEWALK_FUNCTION void for_each_row(const Body& body) const {
    StagedRow<T> staged = scratch.row(token, head);
    std::uint32_t i = head;
    ROPEWALK_NO_UNROLL
    do {
      body(i, staged);
      staged.offset += staging.row_step;
    } while (!V::kHasOneRow && (i += step()) < heads.count);
  }

  /// Whether this thread has rows, or exchanges values with one that may have.
  [[nodiscard]] ROPEWALK_FUNCTION bool takes_part() const { return !team.can_leave(!has_rows()); }

  /// Calls body(i, row, is_own) equally often in all the threads that exchange values. This one
  /// must take part.
  template <class Body>
  ROPEWALK_FUNCTION void for_each_row_together(const Body& body) const {
    StagedRow<T> staged = scratch.row(token, head);
    ROPEWALK_NO_UNROLL
    for (std::uint32_t done = 0;;) {
      body(head + done, staged, head + done < heads.count);
      staged.offset += staging.row_step;
      done += step();
      if (V::kHasOneRow || done >= heads.count || team.can_leave(head + done >= heads.count)) break;
    }
  }

  /// A pass that replaces every two packs by change(packs, i, unit).
  template <class Change>
  ROPEWALK_FUNCTION void update(const Change& change) const {
    if (has_rows()) {
      for_each_two_packs([&](const Unit& unit) ROPEWALK_INLINED {
        for_each_row([&](std::uint32_t i, const auto& staged) ROPEWALK_INLINED {
          staged.keep(unit, change(staged.template packs<N>(unit), i, unit));
        });
      });
    }
  }
};

}  // namespace ropewalk::detail
