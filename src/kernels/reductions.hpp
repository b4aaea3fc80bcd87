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

  template <class E, class Combine>
  [[nodiscard]] ROPEWALK_FUNCTION E reduce(E value, [[maybe_unused]] const Combine& combine) const {
    Elements<E, 1> values{value};
    if constexpr (!Team::kIsAlone) reduce_over_lanes(team, count, values, combine);
    return values.at[0];
  }
};

/// In moments_over(), a lane takes this many neighbouring channels at a time.
inline constexpr std::uint32_t kChannelsOfALane = 16;

/// moments_of(), with the same bits, by lanes that take a head or at least half a block at a time.
/// load(c) gives the bits of the N channels from c on.
template <class T, int N, class Team, class Load, class E = Real<T>>
ROPEWALK_FUNCTION Moments<E> moments_over(const Lanes<Team>& lanes, std::uint32_t width,
                                          bool has_mean, const Load& load) {
  if constexpr (Team::kIsAlone) {
    return moments_of<E, N>(width, has_mean, [&](auto channel) { return widen<T>(load(channel)); });
  } else {
    constexpr int count = kChannelsOfALane;
    // Adds up term(x, first), where x has a lane's channels from `first` on, and zeros past the
    // end.
    const auto sum_of = [&](const auto& term) ROPEWALK_INLINED {
      double total = 0;
      for (std::uint32_t block = 0;; block += kNormBlock) {
        E sum = 0;
        const std::uint32_t end = smaller(width, block + kNormBlock);
        ROPEWALK_NO_UNROLL
        for (std::uint32_t start = block; start < end; start += count * lanes.count) {
          const std::uint32_t first = start + count * lanes.lane();
          Elements<Bits<T, N>, count / N> packs{};
          repeat<count / N>([&](int i) {
            if (first + i * N < width) packs.at[i] = load(first + i * N);
          });
          sum += lanes.reduce(term(widen<T>(bit_cast<Bits<T, count>>(packs)), first),
                              [](E a, E b) { return a + b; });
        }
        if (width <= kNormBlock) return sum;
        total += sum;
        if (end == width) return static_cast<E>(total);
      }
    };
    using Values = Pack<E, count>;
    if (!has_mean) return {0, sum_of([](const Values& x, auto) { return pairwise_squares(x); })};
    const E mean = mean_of(sum_of([](const Values& x, auto) { return pairwise_total(x); }), width);
    return {mean, sum_of([&](const Values& x, std::uint32_t first) {
              return pairwise_squares(generate<E, count>(
                  [&](int i) { return first + i / N * N < width ? x.at[i] - mean : 0; }));
            })};
  }
}

}  // namespace ropewalk::detail
