#pragma once

#include <cstdint>

#include "kernels/staged/own_rows.hpp"

// From a team's scratch memory to a cache with groups. Neighbouring lanes share a group.
namespace ropewalk::detail {

/// Inside a generic lambda, nvcc 12.2 would compile the branch that is not taken.
template <class V, class Team, class Head>
ROPEWALK_FUNCTION void use_factor([[maybe_unused]] const OwnRows<V, Team>& own,
                                  [[maybe_unused]] std::uint32_t i, [[maybe_unused]] bool stores,
                                  [[maybe_unused]] Head& head) {
  if constexpr (V::kHasTargetInPages) {
    const auto& target = own.steps.target_in_pages();
    if (target.has_factors() && stores)
      head.use_factor(target.factor(own.found().slot, own.row(i).head));
  }
}

/// Calls body(the head in the cache, its row, lanes). `scale` is the caller's for the first own
/// head.
template <class V, class Team, class Body>
ROPEWALK_FUNCTION void for_each_grouped_head(const OwnRows<V, Team>& own, const GroupRule& rule,
                                             float scale, bool has_channels, const Body& body) {
  const bool stores =
      has_channels && own.has_rows() && own.found().is_live && !own.found().slot.is_padding();
  const auto first = stores ? own.row(own.head, own.found().slot) : own.row(0, {0, 0});
  auto head = own.steps.grouped_head(first, rule, scale);
  own.for_each_row_together([&](std::uint32_t i, const auto& staged, bool is_own) ROPEWALK_INLINED {
    if (own.steps.has_scale_for_each_head() && stores && is_own && i != own.head)
      head.use_global_scale(own.steps.load_scale(own.row(i)));
    use_factor(own, i, stores && is_own, head);
    body(head, staged,
         Lanes<Team>{own.team, Team::kIsAlone ? 1 : own.staging.group_lanes, stores && is_own});
    head.go_on(own.step());
  });
}

/// Any groups, which are read twice.
template <class V, class Team>
ROPEWALK_FUNCTION void store_any_groups(const OwnRows<V, Team>& own, const GroupRule& rule,
                                        float scale) {
  constexpr int N = V::kPack;
  const std::uint32_t lanes = Team::kIsAlone ? 1 : own.staging.group_lanes;
  ROPEWALK_NO_UNROLL
  for (std::uint32_t first = 0; first < own.staging.groups; first += own.lanes() / lanes) {
    const std::uint32_t group = first + own.lane / lanes;
    for_each_grouped_head(
        own, rule, scale, group < own.staging.groups,
        [&](const auto& head, const auto& staged, const auto& together) ROPEWALK_INLINED {
          const auto values_at = [&](std::uint32_t channel) {
            return as_floats<typename V::Element>(staged.template pack<N>(channel));
          };
          head.template store_group<N>(group, values_at, together);
        });
  }
}

/// The usual groups, of which each lane holds some neighbouring channels in its registers.
template <class V, class Team>
ROPEWALK_FUNCTION void store_held_groups(const OwnRows<V, Team>& own, const GroupRule& rule,
                                         float scale) {
  using T = typename V::Element;
  ROPEWALK_NO_UNROLL
  for (std::uint32_t block = 0; block < own.width(); block += kNormBlock) {
    const std::uint32_t channel = block + own.lane * kChannelsOfALane;
    for_each_grouped_head(own, rule, scale, channel < own.width(),
                          [&](const auto& head, const auto& staged, const auto& together)
                              ROPEWALK_INLINED {
                                Bits<T, kChannelsOfALane> bits{};
                                if (together.is_live)
                                  bits = staged.template pack<kChannelsOfALane>(channel);
                                head.store_part_of_group(channel, as_floats<T>(bits), together);
                              });
    if (OwnRows<V, Team>::kIsDirect) break;
  }
}

/// In the kernels that most calls take, the usual formats are compiled apart.
template <class V, class Team>
ROPEWALK_FUNCTION void store_groups(const OwnRows<V, Team>& own, float scale) {
  if (!own.takes_part()) return;
  own.team.warp_barrier();
  const GroupRule& rule = own.steps.groups().rule;
  const auto any = [&](const GroupRule& known)
                       ROPEWALK_INLINED { store_any_groups(own, known, scale); };
  const auto held = [&](const GroupRule& known)
                        ROPEWALK_INLINED { store_held_groups(own, known, scale); };
  if constexpr (Team::kIsAlone && V::kPack >= 8 && V::kExtends) {
    specialise(rule, any);
  } else if constexpr (Team::kIsAlone || V::kPack == 1) {
    any(rule);
  } else if constexpr (!OwnRows<V, Team>::kIsDirect) {
    own.staging.lanes_hold_groups ? held(rule) : any(rule);
  } else if constexpr (V::kPack >= 8 && V::kExtends) {
    specialise(rule, held);
  } else {
    held(rule);
  }
}

}  // namespace ropewalk::detail
