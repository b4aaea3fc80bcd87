#pragma once

#include <cstdint>

#include "kernels/staged/own_rows.hpp"
#include "ropewalk/detail/steps/hadamard.hpp"

// The Hadamard transform of rows in scratch memory.
namespace ropewalk::detail {

/// The lanes hold kChannelsOfALane channels each, from `first` on, and take the packs in turn. So
/// the stages are first within a pack, then between lanes, and then between a lane's packs.
template <class V, class Team, class T = typename V::Element>
ROPEWALK_FUNCTION void transform_by_lanes(const OwnRows<V, Team>& own, std::uint32_t first,
                                          Real<T> scale) {
  constexpr int N = V::kPack;
  constexpr int count = kChannelsOfALane;
  using Packs = Elements<Bits<T, N>, count / N>;
  const std::uint32_t block = own.staging.hadamard;
  const auto channel_of = [&](int pack) { return first + (pack * own.lanes() + own.lane) * N; };
  own.for_each_row_together([&](std::uint32_t /*i*/, const auto& staged,
                                bool is_own) ROPEWALK_INLINED {
    Packs packs{};
    repeat<count / N>([&](int i) {
      if (is_own && channel_of(i) < own.width())
        packs.at[i] = staged.template pack<N>(channel_of(i));
    });
    auto x = widen<T>(bit_cast<Bits<T, count>>(packs));
    take_stages<1, N>(x, block);
    ROPEWALK_NO_UNROLL
    for (std::uint32_t distance = 1; distance < smaller(own.lanes(), block / N); distance *= 2) {
      const auto partners =
          generate<Real<T>, count>([&](int i) { return own.team.shuffle_xor(x.at[i], distance); });
      x = multiply_add(x, broadcast<count>((own.lane & distance) != 0 ? Real<T>{-1} : 1), partners);
    }
    take_stages<N, count>(x, block >> own.staging.lane_bits);
    packs = bit_cast<Packs>(round_transformed<T, count>(x, scale));
    repeat<count / N>([&](int i) {
      if (is_own && channel_of(i) < own.width()) staged.keep(channel_of(i), packs.at[i]);
    });
  });
}

template <class V, class Team, class T = typename V::Element>
ROPEWALK_FUNCTION void transform_rows(const OwnRows<V, Team>& own) {
  constexpr int N = V::kPack;
  if (!own.takes_part()) return;
  const std::uint32_t block = own.staging.hadamard;
  const auto scale = hadamard_scale<Real<T>>(block);
  own.wait_for_rows();
  if constexpr (Team::kIsAlone) {
    own.for_each_row([&](std::uint32_t /*i*/, const auto& staged) ROPEWALK_INLINED {
      for (std::uint32_t first = 0; first < own.width(); first += larger(block, N)) {
        transform_block<T, N, kWidestHadamard>(
            block, scale, [&](std::uint32_t c) { return staged.template pack<N>(first + c); },
            [&](std::uint32_t c, const Bits<T, N>& pack) { staged.keep(first + c, pack); });
      }
    });
  } else {
    static_assert(kWidestHadamard <= kMostLanes * kChannelsOfALane);
    ROPEWALK_NO_UNROLL
    for (std::uint32_t first = 0; first < own.width(); first += kWidestHadamard) {
      transform_by_lanes(own, first, scale);
      if (OwnRows<V, Team>::kIsDirect) break;
    }
  }
}

}  // namespace ropewalk::detail
