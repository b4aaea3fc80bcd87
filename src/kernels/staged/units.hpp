#pragma once

#include <cstdint>

#include "kernels/staged/load.hpp"
#include "kernels/take_steps.hpp"

namespace ropewalk::detail {

/// The passes in which a thread takes one unit of each of its heads, and holds that unit's angles.
/// Each starts with a barrier, by which the team has found those, and its slots.
template <class V, class Team, class Turns>
class UnitPass {
 public:
  using T = typename V::Element;
  using Rows = OwnRows<V, Team>;
  using Packs = typename V::Packs;
  static constexpr int N = V::kPack;

  ROPEWALK_FUNCTION UnitPass([[maybe_unused]] const Rows& own, const Turns& turns, bool interleaved)
      : turns_(turns), interleaved_(interleaved) {
    if constexpr (Rows::kPlansAhead)
      first_ = arch::kept(column_at(own, own.staging.last, own.lane));
  }

  ROPEWALK_FUNCTION void rotate_in_scratch([[maybe_unused]] const Rows& own) const {
    if constexpr (V::kRotates) {
      own.team.wait_for_copies();
      own.team.team_barrier();
      if (own.has_rows() && own.rotates_packs()) rotate_in_packs<N>(own);
      if constexpr (N > 1 && !Team::kIsAlone) {
        if (own.has_rows() && !own.rotates_packs()) rotate_in_packs<1>(own);
      }
    }
  }

  /// Takes the steps that are left, and stores the result from registers. `scale` is the caller's
  /// for the first own head.
  ROPEWALK_FUNCTION void finish(const Rows& own, float scale) const {
    const Staging& staging = own.staging;
    if constexpr (Rows::kIsDirect) {
      run(own, staging.last, scale);
    } else {
      UnitSteps pass = staging.last;
      ROPEWALK_NO_UNROLL
      for (int left = staging.has_second_store ? 2 : 1; left > 0; --left) {
        const Rows rows = own.shared_out(pass.along_tokens);
        run(rows, pass, rows.first_scale());
        pass = {.to = staging.second_destination};
      }
    }
  }

 private:
  /// A unit, and its places for the first own head if its slot were the cache's first.
  struct Column {
    Unit unit;
    std::uint32_t rotates;
    std::uint32_t to;  ///< Destinations, unless the token is padding.
    std::uint32_t has_work;
    typename TensorSteps<V>::Places places;
  };

  [[nodiscard]] ROPEWALK_FUNCTION Column column_at(const Rows& own, const UnitSteps& pass,
                                                   std::uint32_t index) const {
    const Unit unit = units_of(own).at(index, interleaved_);
    const unsigned to =
        pass.to & own.steps.destinations({0, 0}, {0, 0, unit.rotates || !own.rotates_packs()});
    return {unit, pass.rotates && unit.rotates, to,
            own.has_rows() && index < units_of(own).count() && (to != 0 || pass.keeps),
            own.steps.places_of(own.row(own.head, {0, 0}), unit, pass.to)};
  }

  template <int R>
  ROPEWALK_FUNCTION void rotate_in_packs(const Rows& own) const {
    const HeadShape& head = own.steps.head();
    const Units<R> units({head.rotary_dim, head.rotary_dim});
    own.template share_out<R>(units.count(), [&](std::uint32_t index) ROPEWALK_INLINED {
      Unit unit = units.at(index, interleaved_, true);
      const Turn<T, R> turn = turns_.template at<R>(own.token, unit);
      unit.first += head.rotary_offset;
      unit.second += head.rotary_offset;
      own.for_each_row([&](std::uint32_t /*i*/, const auto& staged) ROPEWALK_INLINED {
        staged.keep(unit, rotate<T, R>(staged.template packs<R>(unit), turn, interleaved_));
      });
    });
  }

  ROPEWALK_FUNCTION void run(const Rows& own, const UnitSteps& pass, float scale) const {
    own.team.wait_for_copies();
    own.team.team_barrier();
    if constexpr (Rows::kPlansAhead) {
      if (first_.has_work != 0 && own.found().is_live) run(own, pass, first_, scale);
    } else if (own.has_rows() && (pass.to != 0 || pass.keeps) && own.found().is_live) {
      own.template share_out<N>(units_of(own).count(), [&](std::uint32_t index) ROPEWALK_INLINED {
        run(own, pass, column_at(own, pass, index), scale);
      });
    }
  }

  /// If the rotation splits a pack it has a pass of its own, so the others take any two packs.
  ROPEWALK_FUNCTION static Units<N> units_of(const Rows& own) {
    return own.rotates_packs() ? own.steps.units() : Units<N>({own.width()});
  }

  ROPEWALK_FUNCTION void run(const Rows& own, const UnitSteps& pass, const Column& column,
                             float scale) const {
    const TensorSteps<V>& steps = own.steps;
    const Unit& unit = column.unit;
    const auto slot = own.found().slot;
    const unsigned to = column.to & (slot.is_padding() ? kToTarget : kToBoth);
    const bool rotates = column.rotates != 0;
    Turn<T, N> turn{};
    if constexpr (V::kRotates) {
      if (rotates) turn = turns_.template at<N>(own.token, unit);
    }
    const auto changed = [&](std::uint32_t i, Packs packs, bool scales) ROPEWALK_INLINED {
      // Only heads that do not fit in scratch memory get their norm here, which is a plain one.
      const auto normalise = [&](const auto& norm, auto& x) ROPEWALK_INLINED {
        x = normalised<T, N>(x, norm.factor(own.scratch.moments(own.token, i).squares),
                             norm.gains(unit));
      };
      take_steps(steps,
                 {!own.is_staged() && steps.is_normalised(), rotates, interleaved_, scales,
                  own.found().position_factor},
                 packs, normalise, [&] { return turn; });
      return packs;
    };

    // Most heads are queries, so their loop is compiled apart.
    auto places = column.places;
    if (V::kGathers || (Rows::kIsDirect && !V::kShifts && pass.is_plain)) {
      if (to == 0) return;
      return for_each_row(own, unit,
                          [&](std::uint32_t i, const Packs& packs, const auto& /*row*/)
                              ROPEWALK_INLINED {
                                steps.store_to_plain_target(places, unit, changed(i, packs, false));
                                places = steps.later(places, own.step());
                              });
    }

    // A loop has no registers for both a turn and an encoding, so those take one each.
    constexpr bool takes_two_loops = !V::kHasOneRow && !V::kReadsCache && !Team::kIsAlone && N > 1;
    if (takes_two_loops && (rotates || pass.scales)) {
      for_each_row(own, unit,
                   [&](std::uint32_t i, const Packs& packs, const auto& staged)
                       ROPEWALK_INLINED { staged.keep(unit, changed(i, packs, pass.scales)); });
    }
    if (takes_two_loops && to == 0) return;
    places = steps.in_slot(places, slot);
    for_each_row(own, unit, [&](std::uint32_t i, Packs packs, const auto& staged) ROPEWALK_INLINED {
      if (!takes_two_loops) packs = changed(i, packs, pass.scales);
      if (!takes_two_loops && pass.keeps) staged.keep(unit, packs);
      if (i != own.head && steps.has_scale_for_each_head()) scale = steps.load_scale(own.row(i));
      steps.store(places, to, unit, packs, scale);
      places = steps.later(places, own.step());
    });
  }

  /// Calls body(i, packs, row) with a unit of each own head i, from wherever the heads are.
  template <class Body>
  ROPEWALK_FUNCTION static void for_each_row(const Rows& own, const Unit& unit, const Body& body) {
    if (own.is_staged() && !own.rotates_as_it_loads()) {
      own.for_each_row([&](std::uint32_t i, const auto& staged)
                           ROPEWALK_INLINED { body(i, staged.template packs<N>(unit), staged); });
    } else {
      read_rows(own, unit, [&](std::uint32_t i, const Packs& packs) ROPEWALK_INLINED {
        body(i, packs, own.scratch.row(own.token, i));
      });
    }
  }

  Turns turns_;
  bool interleaved_;
  Column first_{};
};

}  // namespace ropewalk::detail
