#pragma once

#include <cstdint>

#include "kernels/angles.hpp"
#include "kernels/backward_steps.hpp"
#include "kernels/gpu/backward_teams.hpp"
#include "kernels/gpu/nan_fill.hpp"
#include "kernels/lookups.hpp"

namespace ropewalk::detail {

template <class V, BackwardMapping Mapping>
class BackwardKernel {
 public:
  using Scratch = WideTeamScratch<BackwardSteps<V>::kSums>;

  BackwardKernel(const Backward& backward, const BackwardOrder& order)
      : overlap_(backward.plan.overlap),
        lookups_(backward.plan),
        angles_(backward.plan.rotation),
        tokens_(static_cast<Int>(backward.plan.tokens)),
        team_size_(order.team_size),
        status_(backward.plan.status) {
    for (int i = 0; i < backward.parts(); ++i) {
      parts_[i] = {Steps(backward, i), order.divisions[i]};
      heads_to_fill_[i] = heads_to_fill_with_nan(backward.plan, backward.gradient(i));
    }
  }

  template <class Warp, class Report>
  ROPEWALK_FUNCTION void run(std::uint32_t thread, const Warp& warp, const Report& report) const {
    run_in(WarpTeam<Warp>{warp, team_size_.divide(thread).quotient}, report);
  }

  template <class Member, class Report>
  ROPEWALK_FUNCTION void run(const Member& member, Scratch& scratch, const Report& report) const {
    const auto number = static_cast<std::uint32_t>(member.league_rank());
    run_in(WideTeam<Member, Scratch>{member, scratch, number, team_size_.value()}, report);
  }

 private:
  using T = typename V::Element;
  using Int = typename V::Int;
  using Steps = BackwardSteps<V>;
  using Values = typename Steps::Values;
  using Positions = typename LookupsFor<V>::Positions;
  static constexpr int N = V::kPack;

  struct Part {
    Steps steps;
    BackwardDivision division;
  };

  /// A group's token. One that does not exist loads the last token, but uses nothing of it.
  struct Token {
    Int index;
    bool exists;
  };

  /// What is loaded a token ahead, since few threads fit on the GPU.
  struct Loaded {
    typename Positions::Fetched position;
    typename V::Packs gradient;
    typename V::Packs input;
  };

  template <class Team, class Report>
  ROPEWALK_FUNCTION void run_in(const Team& team, const Report& report) const {
    const bool is_k = team.agreed(team.number >= parts_[0].division.teams);
    const Part& part = parts_[is_k ? 1 : 0];
    const auto [slice, vector] = slice_and_vector(
        part.division, is_k ? team.number - parts_[0].division.teams : team.number);
    const auto [number, lane] = part.division.lanes.divide(team.rank());
    const BackwardGroup<Team> group{team, part.division, number, lane, slice, vector};
    if (overlap_ != Overlap::off) arch::wait_for_kernel_before(true);
    bool has_bad_tokens = false;
    if constexpr (Mapping == BackwardMapping::loops) {
      has_bad_tokens = loop_over_vectors(part.steps, group);
    } else {
      has_bad_tokens = hold_vectors(part.steps, group);
    }
    // Looking again spares the loops above the registers of a call.
    const bool reports = (!is_k || parts_[0].division.teams == 0) && (vector | lane) == 0;
    if (ROPEWALK_RARELY(has_bad_tokens) && reports) {
      for_each_token(group, [&](const Token& token, const Token& /*next*/) {
        const Fault fault = lookups_.fault_of(token.index);
        if (!token.exists || !fault) return;
        report(status_, token.index, fault);
        ROPEWALK_NO_UNROLL
        for (int i = 0; i < Backward::kMaxParts; ++i)
          fill_heads_with_nan(parts_[i].steps.gradient, token.index, 0, heads_to_fill_[i]);
      });
    }
  }

  /// Neighbouring teams take what is likely to share a line of memory: in LayoutLeft, tokens.
  ROPEWALK_FUNCTION static Two<std::uint32_t> slice_and_vector(const BackwardDivision& division,
                                                               std::uint32_t team) {
    const auto [outer, inner] =
        (V::kHasContiguousRows ? division.vectors : division.slices).divide(team);
    return V::kHasContiguousRows ? Two<std::uint32_t>{outer, inner}
                                 : Two<std::uint32_t>{inner, outer};
  }

  template <class Group>
  [[nodiscard]] ROPEWALK_FUNCTION Token token_of(const Group& group, Int first) const {
    const bool exists = !group.is_idle() && first + group.number < tokens_;
    return {exists ? first + group.number : tokens_ - 1, exists};
  }

  /// Calls body(token, the next token) equally often in every thread of the team.
  template <class Group, class Body>
  ROPEWALK_FUNCTION void for_each_token(const Group& group, const Body& body) const {
    const Int step = group.division.slices.value() * group.division.groups;
    ROPEWALK_NO_UNROLL
    for (Int first = group.slice * group.division.groups; first < tokens_; first += step)
      body(token_of(group, first), token_of(group, first + step));
  }

  /// Returns whether a token had a bad index, as does hold_vectors.
  template <class Group>
  ROPEWALK_FUNCTION bool loop_over_vectors(const Steps& steps, const Group& group) const {
    if (!group.is_idle()) steps.clear(group, angles_.interleaved, group.row(), group.vector);
    bool has_bad_tokens = false;
    for_each_token(group, [&](const Token& token, const Token& /*next*/) {
      typename LookupsFor<V>::Found found;
      const bool is_good = !lookups_.find(token.index, found);
      has_bad_tokens |= !is_good;
      steps.run(group, angles_, found.position, token.index, group.row(), group.vector,
                token.exists && is_good);
    });
    return has_bad_tokens;
  }

  template <class Group>
  ROPEWALK_FUNCTION bool hold_vectors(const Steps& steps, const Group& group) const {
    const auto& norm = steps.gradient.norm();
    const bool is_normalised = steps.gradient.is_normalised();
    const bool has_unit = group.lane() < steps.heads_in_a_vector * steps.units.value();
    const auto [in_vector, index] = steps.units.divide(has_unit ? group.lane() : 0);
    const std::uint32_t head = group.vector + in_vector;
    const Unit unit = steps.gradient.units().at(index, angles_.interleaved);
    bool follows = false;
    if constexpr (V::kExtends) follows = norm.follows_rotation();

    Loaded loaded;
    const auto load = [&](const Token& token) {
      loaded.position = lookups_.positions.fetch(token.index);
      loaded.gradient = steps.gradient.load({token.index, head, {}}, unit);
      loaded.input = steps.input.load({token.index, head, {}}, unit);
    };
    load(token_of(group, group.slice * group.division.groups));

    const Values gains = norm.gains(head, unit);
    Values of_weights{};
    Values of_biases{};
    bool has_bad_tokens = false;
    for_each_token(group, [&](const Token& token, const Token& next) {
      typename Positions::Resolved position;
      const bool is_good = !lookups_.positions.resolve(token.index, loaded.position, position);
      if (!is_good) position = {};
      has_bad_tokens |= !is_good;
      const bool is_live = token.exists && is_good && has_unit;
      Turn<T, N> back;
      if (unit.rotates) back = angles_.turn(angles_.fetch(position, unit));
      Values dy = widen<T>(loaded.gradient);
      Values x = widen<T>(loaded.input);
      if (unit.rotates && !follows) dy = rotate_reals(dy, back, angles_.interleaved);
      if (unit.rotates && follows)
        x = rotate_reals(x, {back.first, -back.second}, angles_.interleaved);
      // Not earlier: a GPU counts its loads together, so a wait for the angles would include these.
      load(next);
      if (is_normalised) {
        if constexpr (V::kExtends) x = steps.centred_in_vector(group, unit, x, has_unit);
        const Values u = Steps::product(dy, gains);
        typename Steps::Moments moments;
        moments.add(unit, x, u);
        const auto slopes = steps.slopes_of(group, moments, has_unit);
        if (is_live) {
          of_weights = slopes.of_weight(x, dy, of_weights);
          if constexpr (V::kExtends) of_biases = Steps::sum(of_biases, dy);
        }
        dy = slopes.of_input(x, u);
      }
      if (unit.rotates && follows) dy = rotate_reals(dy, back, angles_.interleaved);
      if (is_live) steps.store({token.index, head, {}}, unit, dy);
    });

    store_sums(steps.weight_sums, group, head, unit, of_weights, has_unit);
    if constexpr (V::kExtends) store_sums(steps.bias_sums, group, head, unit, of_biases, has_unit);
    return has_bad_tokens;
  }

  template <class Team>
  ROPEWALK_FUNCTION void store_sums(const PartialSums<Real<T>, N>& to,
                                    const BackwardGroup<Team>& group, std::uint32_t head,
                                    const Unit& unit, const Values& sums, bool has_unit) const {
    if constexpr (Team::kIsAWarp) {
      auto all = bit_cast<Elements<Real<T>, 2 * N>>(sums);
      reduce_over_lanes(
          group.team.warp, team_size_.value(), all, [](auto a, auto b) { return a + b; },
          group.count());
      if (has_unit && group.number == 0) to.set(group.slice, head, unit, bit_cast<Values>(all));
    } else if (has_unit && !group.is_idle()) {
      to.set(group.row(), head, unit, sums);
    }
  }

  Overlap overlap_;
  LookupsFor<V> lookups_;
  AnglesFor<V> angles_;
  Part parts_[Backward::kMaxParts] = {};
  Int tokens_;
  Divisor team_size_;
  BadIndices* status_;
  std::uint32_t heads_to_fill_[Backward::kMaxParts] = {};
};

}  // namespace ropewalk::detail
