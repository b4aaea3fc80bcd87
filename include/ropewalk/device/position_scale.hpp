#pragma once

#include <cstdint>

#include "ropewalk/detail/device_support.hpp"
#include "ropewalk/detail/steps/position_scale.hpp"
#include "ropewalk/options.hpp"

namespace ropewalk::device {

/// Multiplies each of `heads` in place by the factor of a position from 0 to 2^32 - 1.
template <class Member, detail::IsView View>
KOKKOS_FUNCTION void scale_by_position(const Member& member, const View& heads,
                                       const PositionScale& scale, std::int64_t position) {
  using namespace detail;
  using T = ElementOf<View>;
  require(
      (position | scale.interval) >> 32 == 0 && scale.offset >= 0 && scale.offset < scale.interval,
      "ropewalk::device::scale_by_position: the position, interval or offset is out of range");
  const PositionFactor rule{scale.beta, static_cast<std::uint32_t>(scale.interval),
                            static_cast<std::uint32_t>(scale.offset)};
  const auto factor = rule.at<Real<T>>(static_cast<std::uint32_t>(position));
  const Heads<View> all{heads};
  member.team_barrier();
  share_out(member, all.width(), [&](std::uint32_t channel) {
    for (std::uint32_t i = 0; i < all.count(); ++i) {
      const auto bits = bits_at(all[i], channel);
      set_bits(all[i], channel, multiplied<T, 1>({bits, bits}, factor).first);
    }
  });
  member.team_barrier();
}

template <detail::IsView View>
KOKKOS_FUNCTION void scale_by_position(const View& heads, const PositionScale& scale,
                                       std::int64_t position) {
  scale_by_position(detail::Alone{}, heads, scale, position);
}

}  // namespace ropewalk::device
