#pragma once

#include <cstdint>

#include "kernels/unit.hpp"
#include "ropewalk/detail/steps/norm.hpp"

// Among the lanes that share a head: a power of two of them, aligned within their warp. Every lane
// of the warp must make the same calls, and each gets the result.
namespace ropewalk::detail {

/// Combines each of `values` pairwise, neighbouring lanes first. With a `stride`, only lanes that
/// are multiples of it apart are combined.
template <class Warp, class E, int Count, class Combine>
ROPEWALK_FUNCTION void reduce_over_lanes(const Warp& warp, std::uint32_t lanes,
                                         Elements<E, Count>& values, const Combine& combine,
                                         std::uint32_t stride = 1) {
  ROPEWALK_NO_UNROLL
  for (std::uint32_t distance = stride; distance < lanes; distance *= 2) {
    repeat<Count>([&](int i) {
      values.at[i] = combine(values.at[i], warp.shuffle(values.at[i], warp.lane() ^ distance));
    });
  }
}

template <class Warp, class E, int Count>
ROPEWALK_FUNCTION void sum_over_lanes(const Warp& warp, std::uint32_t lanes,
                                      Elements<E, Count>& values) {
  reduce_over_lanes(warp, lanes, values, [](E a, E b) { return a + b; });
}

/// Each lane has a sum for both packs of its unit. Which packs those are depends on the rotation,
/// so lane l first takes those of packs 2l and 2l + 1.
template <int N, bool IsPlain, class Warp, class E, int Count>
ROPEWALK_FUNCTION Elements<E, Count> sum_over_packs(const Warp& warp, std::uint32_t lanes,
                                                    const Units<N, IsPlain>& units,
                                                    const Elements<Two<E>, Count>& of_packs) {
  const std::uint32_t lane = warp.lane() & (lanes - 1);
  Elements<E, Count> sums{};
  repeat<2>([&](int neighbour) {
    const std::uint32_t channel = (2 * lane + neighbour) * N;
    const PackPlace place = units.place_of(channel);
    repeat<Count>([&](int i) {
      const E first = warp.shuffle(of_packs.at[i].first, warp.lane() - lane + place.unit);
      const E second = warp.shuffle(of_packs.at[i].second, warp.lane() - lane + place.unit);
      const E value = channel >= units.width() ? 0 : (place.is_second ? second : first);
      sums.at[i] = neighbour == 0 ? value : sums.at[i] + value;
    });
  });
  sum_over_lanes(warp, lanes, sums);
  return sums;
}

/// The lanes of a team that share a head or a group.
template <class Team>
struct Lanes {
  const Team& team;
  std::uint32_t count;
  bool is_live;

  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t lane() const {
    return team.team_rank() & (count - 1);
  }

  template <std::uint32_t Distance = 1, class E, class Combine>
  [[nodiscard]] ROPEWALK_FUNCTION E reduce(E value, [[maybe_unused]] const Combine& combine) const {
    if constexpr (!Team::kIsAlone && Distance < kMostLanes) {
      if (Distance < count)
        return reduce<2 * Distance>(combine(value, team.shuffle_xor(value, Distance)), combine);
    }
    return value;
  }

  template <class E>
  [[nodiscard]] ROPEWALK_FUNCTION E sum(E value) const {
    return reduce(value, [](E a, E b) { return a + b; });
  }
};

}  // namespace ropewalk::detail
