#pragma once

#include <cstdint>

#include "kernels/gpu/backward_order.hpp"
#include "kernels/reductions.hpp"

// The two kinds of team in a backward pass. In each, sum() adds values over a group of lanes, in a
// fixed order, and every thread must call it.
namespace ropewalk::detail {

template <class Warp>
struct WarpTeam {
  static constexpr bool kIsAWarp = true;

  const Warp& warp;
  std::uint32_t number;

  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t rank() const { return warp.lane(); }
  [[nodiscard]] ROPEWALK_FUNCTION bool agreed(bool condition) const {
    return warp.agreed(condition);
  }

  template <class Values>
  ROPEWALK_FUNCTION void sum(std::uint32_t /*lane*/, std::uint32_t lanes, Values& values) const {
    sum_over_lanes(warp, lanes, values);
  }
};

template <int Count>
struct WideTeamScratch {
  using Values = Elements<float, Count>;

  alignas(16) Values terms[kWidestTeam];
  alignas(16) Values subtotals[kWidestTeam];
};

template <class Member, class Scratch>
struct WideTeam {
  using Values = typename Scratch::Values;
  static constexpr bool kIsAWarp = false;

  const Member& member;
  Scratch& scratch;
  std::uint32_t number;
  std::uint32_t size;

  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t rank() const { return member.team_rank(); }
  [[nodiscard]] ROPEWALK_FUNCTION static bool agreed(bool condition) { return condition; }

  ROPEWALK_FUNCTION void sum(std::uint32_t lane, std::uint32_t lanes, Values& values) const {
    const std::uint32_t first = rank() - lane;
    scratch.terms[rank()] = values;
    member.team_barrier();
    if (lane < kAddingLanes) {
      // An idle group may be cut short by the end of the team.
      const std::uint32_t end = first + lanes < size ? first + lanes : size;
      values = {};
      for (std::uint32_t i = rank(); i < end; i += kAddingLanes) add(values, scratch.terms[i]);
      scratch.subtotals[rank()] = values;
    }
    member.team_barrier();
    values = {};
    const auto* subtotals =
        static_cast<const Values*>(__builtin_assume_aligned(&scratch.subtotals[first], 16));
    repeat<kAddingLanes>([&](int i) { add(values, subtotals[i]); });
  }

  ROPEWALK_FUNCTION void sum(std::uint32_t lane, std::uint32_t lanes,
                             Elements<float, 1>& one) const {
    Values values{{one.at[0]}};
    sum(lane, lanes, values);
    one.at[0] = values.at[0];
  }

 private:
  ROPEWALK_FUNCTION static void add(Values& sums, const Values& terms) {
    repeat<sizeof(Values) / sizeof(float)>([&](int i) { sums.at[i] += terms.at[i]; });
  }
};

/// One thread's place among the lanes that share a vector of one token at a time.
template <class Team>
struct BackwardGroup {
  const Team& team;
  const BackwardDivision& division;
  std::uint32_t number;
  std::uint32_t own_lane;
  std::uint32_t slice;
  std::uint32_t vector;

  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t lane() const { return own_lane; }
  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t count() const { return division.lanes.value(); }
  [[nodiscard]] ROPEWALK_FUNCTION bool is_idle() const { return number >= division.groups; }

  /// In the partial sums, if each group has one.
  [[nodiscard]] ROPEWALK_FUNCTION std::int64_t row() const {
    return std::int64_t{slice} * division.groups + number;
  }

  template <class Values>
  ROPEWALK_FUNCTION void sum(Values& values) const {
    team.sum(own_lane, count(), values);
  }
};

}  // namespace ropewalk::detail
