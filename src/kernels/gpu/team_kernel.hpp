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
    // The longest chain of dependent loads starts first.
    const Search search = start_search(team.team_rank(), work);
    if (loads_first) heads.start_loading(heads.next(work.heads, 0));
    finish_search(search, work, scratch);
    if (waits_late) arguments_.wait_for_kernel_before();
    heads.run(work.heads, loads_first);

    if (team.team_rank() >= work.tokens) return;
    const auto& own = scratch.token(team.team_rank());
    if (ROPEWALK_RARELY(own.bad_index != IndexKind::none)) {
      const Int token = work.first_token + team.team_rank();
      if ((work.tensor | work.heads.first) == 0)
        report(arguments_.status, token, Fault{own.bad_index, own.bad_value});
      if (arguments_.heads_to_fill[work.tensor] != 0)
        fill_heads_with_nan(steps, token, work.heads.first, work.heads.first + work.heads.count);
    }
  }

 private:
  using T = typename V::Element;
  using Int = typename V::Int;

  /// How many pairs' angles a thread works out at a time.
  static constexpr int kPairs = (R + 1) / 2;

  using OwnArguments = Arguments<V, TensorTeams, kPairs>;
  using Position = typename LookupsFor<V>::Positions::Resolved;

  struct Work {
    std::uint32_t tensor;
    Int first_token;
    std::uint32_t tokens;
    HeadRange heads;
  };

  /// A thread's part in looking up a token. The team's first threads work out the angles, while its
  /// last ones find the slots.
  struct Search {
    GridPlace place;
    bool finds_turns;
    bool finds_slot;
    typename LookupsFor<V>::Fetched indices;
  };

  /// The angles of a team's tokens. Only the kernel for single elements meets some that do not fit
  /// in scratch memory.
  struct Turns {
    const OwnArguments& arguments;
    const Staging& staging;
    StagedMemory<T, Int> scratch;
    Int first_token;

    ROPEWALK_FUNCTION Turn<T, R> operator()(std::uint32_t token, const Unit& unit) const {
      if constexpr (V::kPack == 1) {
        if (ROPEWALK_RARELY(staging.turns_pitch == 0)) {
          const auto& positions = arguments.lookups.positions;
          Position position;
          positions.resolve(first_token + token, positions.fetch(first_token + token), position);
          return arguments.angles.turn(arguments.angles.fetch(position, unit));
        }
      }
      return scratch.template turn<R>(token, unit);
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

  [[nodiscard]] ROPEWALK_FUNCTION Search start_search(std::uint32_t rank, const Work& work) const {
    const Staging& staging = arguments_.parts[work.tensor].division.staging;
    const GridPlace own = staging.place(staging.pairs, rank, false);
    const bool exists = own.token < work.tokens;
    Search search{own,
                  exists && own.head == 0 && staging.turns_pitch != 0,
                  own.head == staging.pairs.heads - 1 && own.column == 0,
                  {}};
    if (search.finds_turns || (search.finds_slot && exists))
      search.indices = arguments_.lookups.fetch(work.first_token + own.token);
    return search;
  }

  ROPEWALK_FUNCTION void finish_search(const Search& search, const Work& work,
                                       const StagedMemory<T, Int>& scratch) const {
    if (!search.finds_turns && !search.finds_slot) return;
    const auto& part = arguments_.parts[work.tensor];
    const Int token = work.first_token + search.place.token;
    auto& found = scratch.token(search.place.token);
    if (search.place.token >= work.tokens) {
      found.is_live = false;
      return;
    }
    Position position;
    Fault fault = arguments_.lookups.positions.resolve(token, search.indices.position, position);
    const bool has_position = !fault;
    if (search.finds_slot) {
      typename V::Slot slot;
      if (!fault)
        fault = arguments_.lookups.slots.resolve(token, search.indices.slot, position, slot);
      // Member by member, since nvcc would store a whole struct in single bytes.
      found.slot.page = slot.page;
      found.slot.offset = slot.offset;
      found.position_factor = part.steps.position_factor(position);
      found.is_live = !fault && !(V::kReadsCache && slot.is_padding());
      found.bad_index = fault.kind;
      found.bad_value = fault.value;
      found.squares = 0;
    }
    if constexpr (V::kRotates) {
      const Staging& staging = part.division.staging;
      const std::uint32_t pairs = search.finds_turns && has_position ? staging.rotary_dim / 2 : 0;
      ROPEWALK_NO_UNROLL
      for (std::uint32_t pair = kPairs * search.place.column; pair < pairs;
           pair += kPairs * staging.pairs.columns.value()) {
        const Unit unit{0, 0, true, pair, pair + kPairs / 2};
        scratch.keep_turn(search.place.token, pair,
                          arguments_.angles.turn(arguments_.angles.fetch(position, unit)));
      }
    }
  }

  Int first_token_;
  std::uint32_t tokens_;
  std::uint32_t run_token_bits_;
  Divisor run_teams_;
  OwnArguments arguments_;
};

}  // namespace ropewalk::detail
