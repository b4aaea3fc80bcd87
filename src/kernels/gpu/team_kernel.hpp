#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/gpu/arguments.hpp"
#include "kernels/gpu/team_order.hpp"
#include "kernels/staged/passes.hpp"

namespace ropewalk::detail {

/// The mapping for every call. A team takes some heads of one tensor, for a few tokens. While those
/// are on their way into scratch memory, it looks up each token's slot and angles once. So it costs
/// a head nothing how they are found.
template <class V>
class TeamKernel {
 public:
  using Scratch = ScratchLine;

  TeamKernel(const Plan& plan, const TeamOrder& order, std::int64_t first_token,
             std::uint32_t tokens)
      : first_token_(static_cast<Int>(first_token)),
        tokens_(tokens),
        last_rank_(order.team_size - 1),
        run_tokens_(order.run_tokens),
        run_teams_(order.run_teams),
        arguments_(plan, order.tensors) {
    std::copy_n(order.first_in_run, OwnArguments::kTensors, first_in_run_);
  }

  template <class Team, class Report>
  ROPEWALK_FUNCTION void run(const Team& team, Scratch& lines, const Report& report) const {
    const Work work = work_of(team.league_rank());
    if (work.tokens == 0) return;
    const TensorSteps<V>& steps = arguments_.parts[work.tensor].steps;
    const Staging& staging = arguments_.parts[work.tensor].division.staging;
    const StagedMemory<T, Int> scratch(&lines, staging);
    const OwnRows<V, Team> rows{team,        steps,     staging, scratch, work.first_token,
                                work.tokens, work.heads};
    const Passes<V, Team, Turns> passes(rows.shared_out(false),
                                        {arguments_, staging, scratch, work.first_token},
                                        arguments_.angles.interleaved);
    const Search search = search_of(team.team_rank(), work);

    // What needs no memory comes before this, where it overlaps the kernel before.
    const bool waits_late = arguments_.overlap == Overlap::early_loads;
    if (!waits_late) arguments_.wait_if_overlapped();
    // The longest chain of dependent loads starts first.
    Fetched indices;
    if (search.finds_turns || search.finds_slot) indices = start_search(search, work);
    float scale = waits_late ? 1 : passes.start();
    if (search.finds_turns || search.finds_slot) finish_search(search, indices, work, scratch);
    if (waits_late) {
      arguments_.wait_for_kernel_before();
      scale = passes.start();
    }
    passes.run(scale);

    const std::uint32_t own = arch::kept(team.team_rank());
    if (ROPEWALK_RARELY(own < work.tokens && scratch.token(own).bad_index != IndexKind::none)) {
      const Int token = work.first_token + own;
      const Fault fault{scratch.token(own).bad_index, scratch.token(own).bad_value};
      if ((work.tensor | work.heads.first) == 0 && arguments_.reports)
        report(arguments_.status, token, fault);
      if (arguments_.heads_to_fill[work.tensor] != 0)
        fill_heads_with_nan(steps, token, work.heads.first, work.heads.first + work.heads.count);
    }
  }

 private:
  using T = typename V::Element;
  using Int = typename V::Int;
  using OwnArguments = Arguments<V, TensorTeams, kPairsAtOnce>;
  using Fetched = typename LookupsFor<V>::Fetched;
  using Position = typename LookupsFor<V>::Positions::Resolved;

  struct Work {
    std::uint32_t tensor;
    Int first_token;
    std::uint32_t tokens;
    HeadRange heads;
  };

  /// A thread's part in looking up a token.
  struct Search {
    std::uint32_t token;
    std::uint32_t first_pair;
    bool finds_turns;
    bool finds_slot;
    Indices<Int> positions;  ///< Its own, in a short call.
  };

  /// The angles of a team's tokens. Only the kernel for single elements meets some that do not fit
  /// in scratch memory.
  struct Turns {
    const OwnArguments& arguments;
    const Staging& staging;
    StagedMemory<T, Int> scratch;
    Int first_token;

    template <int R>
    [[nodiscard]] ROPEWALK_FUNCTION Turn<T, R> at(std::uint32_t token, const Unit& unit) const {
      if constexpr (V::kPack == 1) {
        if (ROPEWALK_RARELY(staging.turns_pitch == 0)) {
          const auto& positions = arguments.lookups.positions;
          Position position;
          positions.resolve(first_token + token, positions.fetch(first_token + token), position);
          const std::uint32_t within = unit.lower_pair % kPairsAtOnce;
          const auto some = turn_from(arguments, position, unit.lower_pair - within);
          Turn<T, 1> turn{};
          repeat<kPairsAtOnce>([&](std::uint32_t i) {
            if (i == within) turn = {{{some.first.at[i]}}, {{some.second.at[i]}}};
          });
          return turn;
        }
      }
      return scratch.template turn<R>(token, unit);
    }
  };

  [[nodiscard]] ROPEWALK_FUNCTION Work work_of(std::uint32_t league_rank) const {
    const Division in_league = run_teams_.divide(league_rank);
    std::uint32_t tensor = 0;
    std::uint32_t first = first_in_run_[0];
    ROPEWALK_UNROLL
    for (int i = 1; i < OwnArguments::kTensors; ++i) {
      if (in_league.remainder < first_in_run_[i - 1]) {
        tensor = i;
        first = first_in_run_[i];
      }
    }
    const TensorTeams& teams = arguments_.parts[tensor].division;
    const Division in_run = teams.teams_of_a_token.divide(in_league.remainder - first);
    const std::uint32_t token =
        in_league.quotient * run_tokens_ + (in_run.quotient << teams.staging.token_bits);
    const std::uint32_t head = in_run.remainder * teams.heads_of_a_team;
    return {tensor,
            first_token_ + token,
            token < tokens_ ? smaller(teams.staging.tokens(), tokens_ - token) : 0,
            {head, smaller(teams.heads_of_a_team, teams.heads - head)}};
  }

  /// The team's last threads work out the angles. If there are enough, others find the slots.
  [[nodiscard]] ROPEWALK_FUNCTION Search search_of(std::uint32_t rank, const Work& work) const {
    const TensorTeams& teams = arguments_.parts[work.tensor].division;
    const std::uint32_t number = last_rank_ - rank;
    const std::uint32_t place = number & ((1U << teams.turner_bits) - 1);
    const std::uint32_t token = number >> teams.turner_bits & (teams.staging.tokens() - 1);
    const std::uint32_t set = number >> teams.turner_bits >> teams.staging.token_bits;
    const bool exists = token < work.tokens;
    Search search{token,
                  place * kPairsAtOnce,
                  exists && set == 0 && teams.staging.turns_pitch != 0,
                  exists && set == teams.slot_set && place == 0,
                  {}};
    if constexpr (V::kHasOneRow && V::kRotates)
      search.positions = arch::kept(arguments_.lookups.positions.locate(work.first_token + token));
    return search;
  }

  [[nodiscard]] ROPEWALK_FUNCTION Fetched start_search(const Search& search,
                                                       const Work& work) const {
    const auto& [positions, slots] = arguments_.lookups;
    const Int token = work.first_token + search.token;
    if constexpr (V::kHasOneRow && V::kRotates) {
      return {positions.fetch(token, search.positions), slots.fetch(token)};
    } else {
      return arguments_.lookups.fetch(token);
    }
  }

  ROPEWALK_FUNCTION void finish_search(const Search& search, const Fetched& indices,
                                       const Work& work,
                                       const StagedMemory<T, Int>& scratch) const {
    const auto& [steps, teams] = arguments_.parts[work.tensor];
    const Int token = work.first_token + search.token;
    // A bad position leaves one that is safe to use.
    Position position;
    Fault fault = arguments_.lookups.positions.resolve(token, indices.position, position);
    if (search.finds_slot) {
      typename V::Slot slot;
      if (!fault) fault = arguments_.lookups.slots.resolve(token, indices.slot, position, slot);
      slot = steps.slot_of(token, slot);
      // Member by member, since nvcc would store a whole struct in single bytes.
      auto& found = scratch.token(search.token);
      found.slot.page = slot.page;
      found.slot.offset = slot.offset;
      found.position_factor = steps.position_factor(position);
      found.is_live = !fault && !(V::kReadsCache && slot.is_padding());
      found.bad_index = fault.kind;
      found.bad_value = fault.value;
    }
    if constexpr (V::kRotates) {
      const std::uint32_t pairs = search.finds_turns ? steps.head().rotary_dim / 2 : 0;
      ROPEWALK_NO_UNROLL
      for (auto pair = search.first_pair; pair < pairs; pair += kPairsAtOnce << teams.turner_bits) {
        scratch.keep_turn(search.token, pair, turn_from(arguments_, position, pair));
        if (V::kHasOneRow) break;
      }
    }
  }

  ROPEWALK_FUNCTION static auto turn_from(const OwnArguments& arguments, const Position& position,
                                          std::uint32_t pair) {
    const Unit unit{.lower_pair = pair, .upper_pair = pair + kPairsAtOnce / 2};
    return arguments.angles.turn(arguments.angles.fetch(position, unit));
  }

  Int first_token_;
  std::uint32_t tokens_;
  std::uint32_t last_rank_;
  std::uint32_t run_tokens_;
  Divisor run_teams_;
  std::uint32_t first_in_run_[OwnArguments::kTensors];
  OwnArguments arguments_;
};

}  // namespace ropewalk::detail
