#pragma once

#include <cstdint>

#include "kernels/reductions.hpp"
#include "kernels/staging.hpp"
#include "kernels/tensor_steps.hpp"

// From heads in scratch memory to a cache with groups. Neighbouring lanes share a group.
namespace ropewalk::detail {

/// Every thread goes round the loops equally often, since its lanes exchange values.
template <class V, class Team, class Memory>
ROPEWALK_FUNCTION void store_groups_by(const GroupRule& rule, const Team& team,
                                       const TensorSteps<V>& steps, const Staging& staging,
                                       const Memory& scratch, const HeadRange& heads) {
  using T = typename V::Element;
  const ThreadGrid grid = Team::kIsAlone ? ThreadGrid{} : staging.group_lanes;
  const std::uint32_t lane_bits = Team::kIsAlone ? 0 : staging.group_lane_bits;
  const GridPlace own = Team::kIsAlone ? GridPlace{} : staging.place(grid, team.team_rank(), false);
  const auto& token = scratch.token(own.token);
  const bool stores = own.head < heads.count && token.is_live && !token.slot.is_padding();
  const std::uint32_t first = stores ? own.head : 0;

  ROPEWALK_NO_UNROLL
  for (std::uint32_t start = 0; start < staging.groups << lane_bits;
       start += grid.columns.value()) {
    const std::uint32_t group = (start + own.column) >> lane_bits;
    auto head = steps.grouped_head(
        {0, heads.first + first, stores ? token.slot : typename V::Slot{}}, rule);
    StagedRow<T> row = scratch.row(staging.row(own.token, first));
    ROPEWALK_NO_UNROLL
    for (std::uint32_t done = 0; done < heads.count; done += grid.heads) {
      const bool is_live = stores && group < staging.groups && first + done < heads.count;
      if (team.can_leave(!is_live)) break;
      if (done > 0 && is_live)
        head.go_on(grid.heads, steps.load_scale({0, heads.first + first + done, {}}));
      head.template store_group<V::kPack>(
          group, [&](auto channel) { return as_floats<T>(row.template pack<V::kPack>(channel)); },
          Lanes<Team>{team, 1U << lane_bits, is_live});
      row.offset += staging.row(0, grid.heads) * staging.heads_pitch;
    }
  }
}

/// In the kernels that most calls take, the usual formats are compiled apart.
template <class V, class Team, class Memory>
ROPEWALK_FUNCTION void store_groups(const Team& team, const TensorSteps<V>& steps,
                                    const Staging& staging, const Memory& scratch,
                                    const HeadRange& heads) {
  const auto store = [&](const GroupRule& rule) ROPEWALK_INLINED {
    store_groups_by(rule, team, steps, staging, scratch, heads);
  };
  if constexpr (V::kPack >= 8 && V::kExtends && (V::kHasContiguousRows || Team::kIsAlone)) {
    specialise(steps.groups().rule, store);
  } else {
    store(steps.groups().rule);
  }
}

}  // namespace ropewalk::detail
