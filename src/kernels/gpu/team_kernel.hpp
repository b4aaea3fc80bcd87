#pragma once

#include <cstdint>

#include "kernels/gpu/arguments.hpp"
#include "kernels/gpu/team_order.hpp"
#include "kernels/staged_heads.hpp"

namespace ropewalk::detail {

/// The mapping for every call. A team takes some heads of one tensor, for a few tokens. While those
/// are on their way into scratch memory, it looks up each token's slot and angles once. So it costs
/// a head nothing how they are found. Packs of R channels rotate; see StagedHeads.
template <class V, int R>
class TeamKernel {
 public:
  using Scratch = ScratchLine;

  TeamKernel(const Plan& plan, const TeamOrder& order, std::int64_t first_token,
             std::uint32_t tokens)
      : first_token_(static_cast<Int>(first_token)),
        tokens_(tokens),
        run_token_bits_(order.run_token_bits),
        run_teams_(order.run_teams),
        arguments_(plan, order.tensors) {}

  template <class Team, class Report>
  ROPEWALK_FUNCTION void run(const Team& team, Scratch& lines, const Report& report) const {
    const Work work = work_of(team.league_rank());
    if (work.tokens == 0) return;
    const TensorSteps<V>& steps = arguments_.parts[work.tensor].steps;
    const Staging& staging = arguments_.parts[work.tensor].division.staging;
    const StagedMemory<T, Int> scratch(&lines, staging);
    const Turns turns{arguments_, staging, scratch, work.first_token};
    const StagedHeads<V, R, Team, Turns> heads{team,
                                               steps,
                                               staging,
                                               scratch,
                                               work.first_token,
                                               work.tokens,
                                               turns,
                                               arguments_.angles.interleaved};

    const bool waits_late = arguments_.overlap == Overlap::early_loads;
    const bool loads_first = !waits_late && !V::kReadsCache;
    if (!waits_late) arguments_.wait_if_overlapped();
    if (loads_first) heads.start_loading(heads.next(work.heads, 0));
    find_tokens(team, work, scratch);
    if (waits_late) arguments_.wait_for_kernel_before();
    heads.run(work.heads, loads_first);

    if (team.team_rank() >= work.tokens) return;
    const auto& own = scratch.token(team.team_rank());
    if (ROPEWALK_RARELY(own.bad_index != IndexKind::none)) {
      const Int token = work.first_token + team.team_rank();
      if ((work.tensor | work.heads.first) == 0)
        report(arguments_.status, token, Fault{own.bad_index, own.bad_value});
      if (arguments_.heads_to_fill[work.tensor] != 0)
        steps.fill_with_nan(token, work.heads.first, work.heads.first + work.heads.count);
    }
  }

 private:
  using T = typename V::Element;
  using Int = typename V::Int;
  using OwnArguments = Arguments<V, TensorTeams, R>;
  using Position = typename LookupsFor<V>::Positions::Resolved;

  struct Work {
    std::uint32_t tensor;
    Int first_token;
    std::uint32_t tokens;
    HeadRange heads;
  };

  /// The angles of a team's tokens. Only the kernel for single elements meets some that do not fit
  /// in scratch memory.
  struct Turns {
    const OwnArguments& arguments;
    const Staging& staging;
    StagedMemory<T, Int> scratch;
    Int first_token;

    ROPEWALK_FUNCTION Turn<T, R> operator()(std::uint32_t token, std::uint32_t index,
                                            [[maybe_unused]] const Unit& unit) const {
      if constexpr (V::kPack == 1) {
        if (ROPEWALK_RARELY(staging.turns_pitch == 0)) {
          const auto& positions = arguments.lookups.positions;
          Position position;
          positions.resolve(first_token + token, positions.fetch(first_token + token), position);
          return arguments.angles.turn(arguments.angles.fetch(position, unit));
        }
      }
      return scratch.template turn<R>(token, index);
    }
  };

  [[nodiscard]] ROPEWALK_FUNCTION Work work_of(std::uint32_t league_rank) const {
    const Division in_league = run_teams_.divide(league_rank);
    std::uint32_t tensor = 0;
    ROPEWALK_UNROLL
    for (int i = 1; i < OwnArguments::kTensors; ++i)
      tensor += in_league.remainder >= arguments_.parts[i].division.first_in_run ? 1 : 0;
    const TensorTeams& teams = arguments_.parts[tensor].division;
    const Division in_run = teams.teams_of_a_token.divide(in_league.remainder - teams.first_in_run);
    const std::uint32_t token =
        (in_league.quotient << run_token_bits_) + (in_run.quotient << teams.staging.token_bits);
    const std::uint32_t head = in_run.remainder * teams.heads_of_a_team;
    return {tensor,
            first_token_ + token,
            token < tokens_ ? smaller(teams.staging.tokens(), tokens_ - token) : 0,
            {head, smaller(teams.heads_of_a_team, teams.heads - head)}};
  }

  /// The first threads work out the angles, a unit each, while the last ones find the slots.
  template <class Team>
  ROPEWALK_FUNCTION void find_tokens(const Team& team, const Work& work,
                                     const StagedMemory<T, Int>& scratch) const {
    const auto& positions = arguments_.lookups.positions;
    const auto& slots = arguments_.lookups.slots;
    const Staging& staging = arguments_.parts[work.tensor].division.staging;
    const GridPlace own = staging.place(staging.turns, team.team_rank(), false);
    const bool finds_turns = own.head == 0 && staging.turns_pitch != 0;
    const bool finds_slot = own.head == staging.turns.heads - 1 && own.column == 0;
    if (own.token >= work.tokens) {
      if (finds_slot) scratch.token(own.token).is_live = false;
      return;
    }
    if (!finds_turns && !finds_slot) return;

    const Int token = work.first_token + own.token;
    const auto indices = arguments_.lookups.fetch(token);
    Position position;
    Fault fault = positions.resolve(token, indices.position, position);
    if constexpr (V::kRotates) {
      const auto& angles = arguments_.angles;
      const Units<R> units({staging.rotary_dim, staging.rotary_dim});
      const std::uint32_t count = finds_turns && !fault ? units.count() : 0;
      ROPEWALK_NO_UNROLL
      for (auto index = own.column; index < count; index += staging.turns.columns.value()) {
        const Unit unit = units.at(index, angles.interleaved, true);
        scratch.template keep_turn<R>(own.token, index, angles.turn(angles.fetch(position, unit)));
      }
    }
    if (!finds_slot) return;
    typename V::Slot slot;
    if (!fault) fault = slots.resolve(token, indices.slot, position, slot);
    scratch.token(own.token) = {
        .slot = slot,
        .position_factor = arguments_.parts[work.tensor].steps.position_factor(position),
        .is_live = !fault && !(V::kReadsCache && slot.is_padding()),
        .bad_index = fault.kind,
        .bad_value = fault.value};
  }

  Int first_token_;
  std::uint32_t tokens_;
  std::uint32_t run_token_bits_;
  Divisor run_teams_;
  OwnArguments arguments_;
};

}  // namespace ropewalk::detail
