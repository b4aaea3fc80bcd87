#pragma once

#include <cstdint>

#include "kernels/staged/own_rows.hpp"

// From a source or a cache into a team's scratch memory.
namespace ropewalk::detail {

/// Calls take(i, packs) with the values of one unit of each own head i.
template <class V, class Team, class Take>
ROPEWALK_FUNCTION void read_rows(const OwnRows<V, Team>& own, const Unit& unit, const Take& take) {
  typename V::Slot slot;
  if constexpr (V::kReadsCache) slot = own.found().slot;
  own.steps.visit_reader(unit, [&](const auto& fetch, const auto& decode) ROPEWALK_INLINED {
    // On a GPU, two heads' loads are under way before either is used.
    constexpr std::uint32_t together = Team::kIsAlone || V::kHasOneRow || V::kShifts ? 1 : 2;
    ROPEWALK_NO_UNROLL
    for (std::uint32_t i = own.head; i < own.heads.count; i += together * own.step()) {
      const std::uint32_t next = i + own.step();
      const bool has_next = together == 2 && next < own.heads.count;
      const auto first = fetch(own.row(i, slot));
      decltype(fetch(own.row(i))) second{};
      if (has_next) second = fetch(own.row(next, slot));
      take(i, decode(first));
      if (has_next) take(next, decode(second));
      if (V::kHasOneRow) break;
    }
  });
}

template <class V, class Team>
class Loader {
 public:
  using Rows = OwnRows<V, Team>;

  ROPEWALK_FUNCTION explicit Loader([[maybe_unused]] const Rows& own) {
    if constexpr (kPlansAhead)
      first_ = arch::kept(own.steps.source_of(own.row(own.head), own.two_packs_from(own.lane * N)));
  }

  /// The heads have arrived when the team's wait_for_copies() returns.
  ROPEWALK_FUNCTION void start(const Rows& rows) const {
    const Rows own = Rows::kIsDirect ? rows : rows.shared_out(rows.loads_along_tokens());
    if (!own.has_rows() || (V::kReadsCache && !own.found().is_live)) return;
    own.for_each_two_packs([&](const Unit& unit) ROPEWALK_INLINED {
      if constexpr (!Team::kIsAlone && !V::kReadsCache && N > 1) {
        if (own.team.copies_in_background() && own.steps.has_contiguous_source())
          return start_copies(own, unit);
      }
      read_rows(own, unit, [&](std::uint32_t i, const auto& packs) ROPEWALK_INLINED {
        own.scratch.row(own.token, i).keep(unit, packs);
      });
    });
  }

 private:
  static constexpr int N = V::kPack;
  static constexpr bool kPlansAhead = Rows::kPlansAhead && !V::kReadsCache;

  ROPEWALK_FUNCTION void start_copies(const Rows& own, const Unit& unit) const {
    auto source = kPlansAhead ? first_ : own.steps.source_of(own.row(own.head), unit);
    const auto copy = [&](void* to, const void* from) ROPEWALK_INLINED {
      own.team.template start_copy<N * sizeof(typename V::Element)>(to, from,
                                                                    own.steps.evict_first().source);
    };
    own.for_each_row([&](std::uint32_t /*i*/, const auto& staged) ROPEWALK_INLINED {
      copy(staged.address(unit.first), source.first.data);
      // Two copies on their way to one place would be undefined.
      if (unit.second != unit.first) copy(staged.address(unit.second), source.second.data);
      source = own.steps.later(source, own.step());
    });
  }

  typename TensorSteps<V>::Source first_;
};

}  // namespace ropewalk::detail
