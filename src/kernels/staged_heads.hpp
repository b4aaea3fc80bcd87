#pragma once

#include <cstdint>

#include "kernels/staged_groups.hpp"
#include "kernels/staged_norm.hpp"
#include "kernels/take_steps.hpp"

namespace ropewalk::detail {

/// Every step on any head, by a team that holds heads in scratch memory. On a CPU, the team is one
/// thread. Packs of R channels rotate: either those of V, or single pairs for a rotary width that
/// splits a pack. turn_of(token, unit) has the angles of such a unit.
template <class V, int R, class Team, class TurnOf>
struct StagedHeads {
  using T = typename V::Element;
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
    if constexpr (kIsDirect) {
      run_together(all, is_loading, true, true);
    } else {
      run_in_turn(all, is_loading);
    }
  }

  /// A source's heads need no index, so they can be on their way while the tokens are looked up.
  ROPEWALK_FUNCTION void start_loading(const HeadRange& heads) const {
    const GridPlace own = place_in(staging.units, staging.loads_along_tokens);
    if (!is_staged() || own.token >= tokens || own.head >= heads.count) return;
    Row<Int> first{first_token + own.token, heads.first + own.head, {}};
    if constexpr (V::kReadsCache) {
      if (!scratch.token(own.token).is_live) return;
      first.slot = scratch.token(own.token).slot;
    }
    const std::uint32_t step = staging.units.heads;
    // Which packs rotate together does not matter yet.
    for_each_unit(own, Units<N>({steps.units().width()}), [&](const Unit& unit) ROPEWALK_INLINED {
      if constexpr (!Team::kIsAlone && !V::kReadsCache && N > 1) {
        if (team.copies_in_background() && steps.has_contiguous_source()) {
          auto source = steps.source_of(first, unit);
          return for_each_head(heads, own, step, [&](auto, const auto& row) ROPEWALK_INLINED {
            team.template start_copy<N * sizeof(T)>(row.address(unit.first), source.first.data);
            // Two copies on their way to one place would be undefined.
            if (unit.second != unit.first)
              team.template start_copy<N * sizeof(T)>(row.address(unit.second), source.second.data);
            source = steps.later(source, step);
          });
        }
      }
      // On a GPU, two heads' loads are under way before either is kept.
      constexpr std::uint32_t together = Team::kIsAlone ? 1 : 2;
      for_each_head(heads, own, together * step, [&](auto i, auto row) ROPEWALK_INLINED {
        const auto read = [&](std::uint32_t head) ROPEWALK_INLINED {
          return steps.read({first.token, heads.first + head, first.slot}, unit);
        };
        const bool has_second = together == 2 && i + step < heads.count;
        const Two<Packs> both{read(i), has_second ? read(i + step) : Packs{}};
        row.keep(unit, both.first);
        row.offset += staging.row(0, step) * staging.heads_pitch;
        if (has_second) row.keep(unit, both.second);
      });
    });
  }

 private:
  using Norm = StagedNorm<V, Team>;

  /// The team's heads are in scratch memory together, and nothing lies along the tokens.
  static constexpr bool kIsDirect = V::kHasContiguousRows;

  /// What one pass over the units does to each.
  struct Pass {
    bool normalises = false;
    bool rotates = false;
    bool scales = false;
    bool keeps = false;  ///< The result, in scratch memory.
    unsigned to = 0;     ///< Destinations.
    bool along_tokens = false;
  };

  /// Heads from a cache need it only for some steps, and only the kernel for single elements serves
  /// heads that do not fit.
  [[nodiscard]] ROPEWALK_FUNCTION bool is_staged() const {
    return !V::kGathers && ((N > 1 && !V::kShifts) || staging.heads_pitch != 0);
  }

  [[nodiscard]] ROPEWALK_FUNCTION GridPlace place_in(const ThreadGrid& grid,
                                                     bool along_tokens) const {
    if constexpr (Team::kIsAlone) return {};
    return staging.place(grid, team.team_rank(), !kIsDirect && along_tokens);
  }

  template <class AllUnits, class Body>
  ROPEWALK_FUNCTION void for_each_unit(const GridPlace& own, const AllUnits& units,
                                       const Body& body) const {
    ROPEWALK_NO_UNROLL
    for (auto index = own.column; index < units.count(); index += staging.units.columns.value())
      body(units.at(index, interleaved));
  }

  /// Calls body(i, row) for a thread's heads, which are counted from the first of `heads`.
  template <class Body>
  ROPEWALK_FUNCTION void for_each_head(const HeadRange& heads, const GridPlace& own,
                                       std::uint32_t step, const Body& body) const {
    StagedRow<T> row = scratch.row(staging.row(own.token, own.head));
    ROPEWALK_NO_UNROLL
    for (std::uint32_t i = own.head; i < heads.count; i += step) {
      body(i, row);
      row.offset += staging.row(0, step) * staging.heads_pitch;
    }
  }

  ROPEWALK_FUNCTION void run_in_turn(const HeadRange& all, bool is_loading) const {
    // A norm across more heads than fit goes through them twice.
    const bool measures_first = steps.normalises_across_heads() && all.count > staging.heads;
    ROPEWALK_NO_UNROLL
    for (int left = measures_first ? 2 : 1; left > 0; --left) {
      ROPEWALK_NO_UNROLL
      for (std::uint32_t done = 0; done < all.count; done += staging.heads) {
        run_together(next(all, done), is_loading, left == 2 || !measures_first, left == 1);
        is_loading = false;
      }
    }
  }

  ROPEWALK_FUNCTION void run_together(const HeadRange& heads, bool is_loading, bool adds_up,
                                      bool stores) const {
    if (is_staged() && !is_loading) {
      if (!kIsDirect || V::kReadsCache) team.team_barrier();
      start_loading(heads);
    }
    team.wait_for_copies();
    team.team_barrier();

    if (steps.normalises_after_rotation()) rotate_in_scratch(heads);
    if constexpr (V::kNormalises) {
      if (steps.is_normalised()) {
        if (!norm().needs_no_measure()) measure(heads);
        if (steps.normalises_across_heads() && adds_up) norm().add_up(heads);
        if (!stores) return;
        if constexpr (Norm::kApplies) norm().apply(heads);
      }
    }
    const bool rotates = staging.rotary_dim != 0 && !steps.normalises_after_rotation();
    if (R != N && rotates) rotate_in_scratch(heads);
    store(heads, {.normalises = steps.is_normalised() && !Norm::kApplies,
                  .rotates = R == N && rotates,
                  .scales = steps.scales_by_position()});
    if constexpr (V::kWritesGroups) {
      if (steps.writes_groups()) store_groups(team, steps, staging, scratch, heads);
    }
  }

  [[nodiscard]] ROPEWALK_FUNCTION Norm norm() const { return {team, steps, staging, scratch}; }

  ROPEWALK_FUNCTION void measure(const HeadRange& heads) const {
    norm().measure(heads, [&](std::uint32_t row, std::uint32_t channel) {
      if (is_staged()) return scratch.row(row).template pack<N>(channel);
      const Int token = first_token + smaller(staging.token_of(row), tokens - 1);
      return steps.peek({token, heads.first + staging.head_of(row), {}}, channel);
    });
  }

  ROPEWALK_FUNCTION void rotate_in_scratch([[maybe_unused]] const HeadRange& heads) const {
    if constexpr (V::kRotates) {
      const ThreadGrid& grid = R == N ? staging.units : staging.pairs;
      const GridPlace own = place_in(grid, false);
      const Units<R> units({staging.rotary_dim, staging.rotary_dim});
      const std::uint32_t count = scratch.token(own.token).is_live ? units.count() : 0;
      ROPEWALK_NO_UNROLL
      for (auto index = own.column; index < count; index += grid.columns.value()) {
        Unit unit = units.at(index, interleaved, true);
        const Turn<T, R> turn = turn_of(own.token, unit);
        unit.first += staging.rotary_offset;
        unit.second += staging.rotary_offset;
        for_each_head(heads, own, grid.heads, [&](auto, const auto& row) {
          row.keep(unit, rotate<T, R>(row.template packs<R>(unit), turn, interleaved));
        });
      }
      team.team_barrier();
    }
  }

  /// With the steps that are left. A destination that lies the other way round than the first takes
  /// a pass of its own.
  ROPEWALK_FUNCTION void store(const HeadRange& heads, Pass pass) const {
    const bool changes = pass.normalises || pass.rotates || pass.scales;
    const unsigned all = steps.all_destinations();
    const unsigned along_tokens = kIsDirect ? 0 : all & staging.stores_along_tokens;
    pass.along_tokens = along_tokens != 0;
    pass.to = pass.along_tokens ? along_tokens : all;
    pass.keeps = changes && (pass.to != all || steps.writes_groups());
    ROPEWALK_NO_UNROLL
    while (pass.to != 0 || pass.keeps) {
      update(heads, pass);
      if (pass.keeps) team.team_barrier();
      if (!pass.along_tokens) break;
      pass = {.to = all & ~along_tokens};
    }
  }

  ROPEWALK_FUNCTION void update(const HeadRange& heads, const Pass& pass) const {
    const GridPlace own = place_in(staging.units, pass.along_tokens);
    const auto& token = scratch.token(own.token);
    if (!token.is_live || own.head >= heads.count) return;
    const std::uint32_t step = staging.units.heads;
    for_each_unit(own, steps.units(), [&](const Unit& unit) ROPEWALK_INLINED {
      const Row<Int> first{first_token + own.token, heads.first + own.head, token.slot};
      const unsigned to = pass.to & steps.destinations(first.slot, unit);
      const bool rotates = pass.rotates && unit.rotates;
      Turn<T, N> turn{};
      if constexpr (V::kRotates && R == N) {
        if (rotates) turn = turn_of(own.token, unit);
      }
      const auto run_heads = [&](bool is_plain) ROPEWALK_INLINED {
        auto outputs = steps.outputs_of(first);
        for_each_head(heads, own, step, [&](std::uint32_t i, const auto& staged) ROPEWALK_INLINED {
          const Row<Int> row{first.token, heads.first + i, first.slot};
          Packs packs = is_staged() ? staged.template packs<N>(unit) : steps.read(row, unit);
          const auto normalise = [&](const auto& norm_step, auto& x) ROPEWALK_INLINED {
            const std::uint32_t number = staging.row(own.token, i);
            x = norm_step.apply(x, scratch.moments(number).mean, norm().factor_of(number), row.head,
                                unit);
          };
          take_steps(steps,
                     {pass.normalises, rotates, interleaved, !is_plain && pass.scales,
                      token.position_factor},
                     packs, normalise, [&] { return turn; });
          if (is_plain) {
            steps.store_to_plain_target(outputs, unit, packs);
          } else {
            if (pass.keeps) staged.keep(unit, packs);
            steps.store(outputs, to, unit, packs, steps.load_scale(row));
          }
          outputs = steps.later(outputs, step);
        });
      };
      // Most heads are queries, so their loop is compiled apart.
      if (V::kGathers ||
          (kIsDirect && !V::kShifts && steps.has_plain_target() && !pass.scales && !pass.keeps)) {
        if (to != 0) run_heads(true);
      } else {
        run_heads(false);
      }
    });
  }
};

}  // namespace ropewalk::detail
