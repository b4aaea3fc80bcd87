#pragma once

#include <cstdint>

#include "kernels/reductions.hpp"
#include "kernels/staging.hpp"
#include "kernels/tensor_steps.hpp"

namespace ropewalk::detail {

/// Some heads of a tensor.
struct HeadRange {
  std::uint32_t first;
  std::uint32_t count;
};

/// Every step on any head, by a team that holds heads in scratch memory. On a CPU, the team is one
/// thread. Packs of R channels rotate: either those of V, or single pairs for a rotary width that
/// splits a pack. turn_of(token, index, unit) has the angles of such a unit.
template <class V, int R, class Team, class TurnOf>
struct StagedHeads {
  using T = typename V::Element;
  using E = Real<T>;
  using Int = typename V::Int;
  using Packs = typename V::Packs;
  static constexpr int N = V::kPack;

  const Team& team;
  const TensorSteps<V>& steps;
  const Staging& staging;
  StagedMemory<T, Int> scratch;
  Int first_token;
  std::uint32_t tokens;
  TurnOf turn_of;
  bool interleaved;

  /// Those of `all` that are in scratch memory together, from the `done`th on.
  [[nodiscard]] ROPEWALK_FUNCTION HeadRange next(const HeadRange& all, std::uint32_t done) const {
    return {all.first + done, smaller(staging.heads, all.count - done)};
  }

  /// The tokens are in scratch memory by the next barrier. `is_loading` says that the caller has
  /// started to load the first heads.
  ROPEWALK_FUNCTION void run(const HeadRange& all, bool is_loading) const {
    // A norm across more heads than fit goes through them twice.
    const bool measures_first = steps.normalises_across_heads() && all.count > staging.heads;
    bool only_measures = measures_first;
    for (std::uint32_t done = 0; done < all.count;) {
      const HeadRange heads = next(all, done);
      if (is_staged() && !is_loading) {
        team.team_barrier();
        start_loading(heads);
      }
      team.wait_for_copies();
      team.team_barrier();

      if (steps.normalises_after_rotation()) rotate_in_scratch(heads);
      if (steps.is_normalised()) measure(heads);
      if (steps.normalises_across_heads() && only_measures == measures_first) add_up(heads);
      if (!only_measures) finish(heads);

      is_loading = false;
      done += heads.count;
      if (only_measures && done == all.count) {
        only_measures = false;
        done = 0;
      }
    }
  }

  /// A source's heads need no index, so they can be on their way while the tokens are looked up.
  ROPEWALK_FUNCTION void start_loading(const HeadRange& heads) const {
    const GridPlace own = place_in(staging.units, staging.loads_along_tokens);
    if (!is_staged() || own.token >= tokens) return;
    Row<Int> row{first_token + own.token, 0, {}};
    if constexpr (V::kReadsCache) {
      if (!scratch.token(own.token).is_live) return;
      row.slot = scratch.token(own.token).slot;
    }
    const auto row_at = [&](std::uint32_t i) {
      return Row<Int>{row.token, heads.first + i, row.slot};
    };
    const std::uint32_t step = staging.units.heads;
    for_each_unit(own, [&](std::uint32_t /*index*/, const Unit& unit) ROPEWALK_INLINED {
      if constexpr (!Team::kIsAlone && !V::kReadsCache && N > 1) {
        if (team.copies_in_background() && steps.has_contiguous_source()) {
          ROPEWALK_NO_UNROLL
          for (std::uint32_t i = own.head; i < heads.count; i += step) {
            const auto [first, second] = steps.source_of(row_at(i), unit);
            const std::uint32_t to = staging.row(own.token, i);
            team.template start_copy<N * sizeof(T)>(scratch.address(to, unit.first), first.data);
            team.template start_copy<N * sizeof(T)>(scratch.address(to, unit.second), second.data);
          }
          return;
        }
      }
      // On a GPU, two heads' loads are under way before either is kept.
      ROPEWALK_NO_UNROLL
      for (std::uint32_t i = own.head; i < heads.count; i += (Team::kIsAlone ? 1 : 2) * step) {
        const bool has_second = !Team::kIsAlone && i + step < heads.count;
        const Packs first = steps.read(row_at(i), unit);
        const Packs second = has_second ? steps.read(row_at(i + step), unit) : Packs{};
        scratch.keep(staging.row(own.token, i), unit, first);
        if (has_second) scratch.keep(staging.row(own.token, i + step), unit, second);
      }
    });
  }

 private:
  /// What one pass over the units does to each.
  struct Pass {
    bool normalises = false;
    bool rotates = false;
    bool scales = false;
    bool keeps = false;  ///< The result, in scratch memory.
    unsigned to = 0;     ///< Destinations.
    bool along_tokens = false;
  };

  /// A gather has no step that needs it, and only single elements serve heads that do not fit.
  [[nodiscard]] ROPEWALK_FUNCTION bool is_staged() const {
    return !V::kGathers && (N > 1 || V::kShifts || staging.heads_pitch != 0);
  }

  [[nodiscard]] ROPEWALK_FUNCTION GridPlace place_in(const ThreadGrid& grid,
                                                     bool along_tokens) const {
    if constexpr (Team::kIsAlone) return {};
    return staging.place(grid, team.team_rank(), along_tokens);
  }

  template <class Body>
  ROPEWALK_FUNCTION void for_each_unit(const GridPlace& own, const Body& body) const {
    const auto units = steps.units();
    ROPEWALK_NO_UNROLL
    for (auto index = own.column; index < units.count(); index += staging.units.columns.value())
      body(index, units.at(index, interleaved));
  }

  /// Calls body(item, lanes) on 2^lane_bits neighbouring threads for each item. Those that fill up
  /// the last warp only help to exchange values.
  template <class Body>
  ROPEWALK_FUNCTION void for_each_in_lanes(std::uint32_t items, std::uint32_t lane_bits,
                                           const Body& body) const {
    if constexpr (Team::kIsAlone) lane_bits = 0;
    ROPEWALK_NO_UNROLL
    for (std::uint32_t i = team.team_rank(); i - team.rank_in_lockstep() < items << lane_bits;
         i += team.team_size()) {
      const bool is_live = i >> lane_bits < items;
      body(is_live ? i >> lane_bits : 0, Lanes<Team>{team, 1U << lane_bits, is_live});
    }
  }

  /// Each head's mean and sum of squares.
  ROPEWALK_FUNCTION void measure([[maybe_unused]] const HeadRange& heads) const {
    if constexpr (V::kNormalises) {
      const auto measure_row = [&](std::uint32_t row, const Lanes<Team>& lanes) ROPEWALK_INLINED {
        const std::uint32_t token = row & (staging.tokens() - 1);
        const Row<Int> in_source{first_token + smaller(token, tokens - 1),
                                 heads.first + (row >> staging.token_bits),
                                 {}};
        const auto moments =
            moments_over<T, N>(lanes, steps.units().width(), steps.norm().subtracts_mean(),
                               [&](std::uint32_t channel) {
                                 return is_staged() ? scratch.template pack<N>(row, channel)
                                                    : steps.peek(in_source, channel);
                               });
        if (lanes.is_live && lanes.lane() == 0) scratch.moments(row) = moments;
      };
      for_each_in_lanes(staging.row(0, heads.count), staging.norm_lane_bits, measure_row);
      team.team_barrier();
    }
  }

  /// For a norm across heads: in the heads' order, however many are in scratch memory together.
  ROPEWALK_FUNCTION void add_up([[maybe_unused]] const HeadRange& heads) const {
    if constexpr (V::kNormalises) {
      if (const std::uint32_t own = team.team_rank(); own < tokens) {
        auto& token = scratch.token(own);
        double squares = token.squares;
        for (std::uint32_t i = 0; i < heads.count; ++i)
          squares += scratch.moments(staging.row(own, i)).squares;
        token.squares = squares;
        token.norm_factor = steps.norm().factor(static_cast<E>(squares));
      }
      team.team_barrier();
    }
  }

  ROPEWALK_FUNCTION void rotate_in_scratch([[maybe_unused]] const HeadRange& heads) const {
    if constexpr (V::kRotates) {
      const GridPlace own = place_in(staging.turns, false);
      const Units<R> units({staging.rotary_dim, staging.rotary_dim});
      const std::uint32_t count = scratch.token(own.token).is_live ? units.count() : 0;
      ROPEWALK_NO_UNROLL
      for (auto index = own.column; index < count; index += staging.turns.columns.value()) {
        Unit unit = units.at(index, interleaved, true);
        const Turn<T, R> turn = turn_of(own.token, index, unit);
        unit.first += staging.rotary_offset;
        unit.second += staging.rotary_offset;
        ROPEWALK_NO_UNROLL
        for (std::uint32_t i = own.head; i < heads.count; i += staging.turns.heads) {
          const std::uint32_t row = staging.row(own.token, i);
          scratch.keep(row, unit,
                       rotate<T, R>(scratch.template packs<R>(row, unit), turn, interleaved));
        }
      }
      team.team_barrier();
    }
  }

  /// The steps that are left once the heads are measured.
  ROPEWALK_FUNCTION void finish(const HeadRange& heads) const {
    Pass pass{.normalises = steps.is_normalised(),
              .rotates = staging.rotary_dim != 0 && !steps.normalises_after_rotation(),
              .scales = steps.scales_by_position()};
    if constexpr (R != N) {
      if (pass.rotates && pass.normalises) {
        update(heads, {.normalises = true, .keeps = true});
        team.team_barrier();
        pass.normalises = false;
      }
      if (pass.rotates) rotate_in_scratch(heads);
      pass.rotates = false;
    }

    // A destination that lies the other way round than the first takes a pass of its own.
    const bool has_groups = steps.writes_groups();
    unsigned left = steps.all_destinations();
    for (bool changes = pass.normalises || pass.rotates || pass.scales; changes || left != 0;) {
      pass.along_tokens = (left & staging.stores_along_tokens) != 0;
      pass.to = pass.along_tokens ? left & staging.stores_along_tokens : left;
      left &= ~pass.to;
      pass.keeps = changes && (left != 0 || has_groups);
      update(heads, pass);
      if (pass.keeps) team.team_barrier();
      pass = {};
      changes = false;
    }
    if (has_groups) store_groups(heads);
  }

  ROPEWALK_FUNCTION void update(const HeadRange& heads, const Pass& pass) const {
    const GridPlace own = place_in(staging.units, pass.along_tokens);
    const auto& token = scratch.token(own.token);
    if (!token.is_live) return;
    for_each_unit(own, [&](std::uint32_t index, const Unit& unit) ROPEWALK_INLINED {
      const StepsToTake<T> wanted{pass.normalises, pass.rotates && unit.rotates, interleaved,
                                  pass.scales, token.position_factor};
      const auto turn = [&]() ROPEWALK_INLINED {
        if constexpr (V::kRotates && R == N) return turn_of(own.token, index, unit);
        return Turn<T, N>{};
      };
      // A GPU thread has no registers to hold the turn from head to head.
      const auto held = Team::kIsAlone && wanted.rotates ? turn() : Turn<T, N>{};
      ROPEWALK_NO_UNROLL
      for (std::uint32_t i = own.head; i < heads.count; i += staging.units.heads) {
        const std::uint32_t staged = staging.row(own.token, i);
        const Row<Int> row{first_token + own.token, heads.first + i, token.slot};
        Packs packs = is_staged() ? scratch.template packs<N>(staged, unit) : steps.read(row, unit);
        steps.take(
            wanted, packs,
            [&](const auto& norm, auto& x) ROPEWALK_INLINED {
              const auto [mean, squares] = scratch.moments(staged);
              const E factor =
                  steps.normalises_across_heads() ? token.norm_factor : norm.factor(squares);
              x = norm.apply(x, mean, factor, row.head, unit);
            },
            [&]() ROPEWALK_INLINED { return Team::kIsAlone ? held : turn(); });
        if (pass.keeps) scratch.keep(staged, unit, packs);
        steps.store(row, pass.to & steps.destinations(row.slot, unit), unit, packs,
                    V::kGathers ? 1 : steps.load_scale(row));
      }
    });
  }

  ROPEWALK_FUNCTION void store_groups([[maybe_unused]] const HeadRange& heads) const {
    if constexpr (V::kWritesGroups) {
      const auto store_all = [&](const GroupRule& rule) ROPEWALK_INLINED {
        const auto store_one = [&](std::uint32_t item, Lanes<Team> lanes) ROPEWALK_INLINED {
          const Division place = staging.groups.divide(item);
          const std::uint32_t row = place.quotient;
          const auto& token = scratch.token(row & (staging.tokens() - 1));
          lanes.is_live = lanes.is_live && token.is_live && !token.slot.is_padding();
          steps.grouped_head({0, heads.first + (row >> staging.token_bits), token.slot}, rule)
              .template store_group<N>(
                  place.remainder,
                  [&](auto channel) {
                    return as_floats<T>(scratch.template pack<N>(row, channel));
                  },
                  lanes);
        };
        for_each_in_lanes(staging.row(0, heads.count) * staging.groups.value(),
                          staging.group_lane_bits, store_one);
      };
      if constexpr (N >= 8) {
        specialise(steps.groups().rule, store_all);
      } else {
        store_all(steps.groups().rule);
      }
    }
  }
};

}  // namespace ropewalk::detail
