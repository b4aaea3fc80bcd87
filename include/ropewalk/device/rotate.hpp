#pragma once

#include <cstdint>

#include "ropewalk/detail/device_support.hpp"
#include "ropewalk/detail/steps/rotate.hpp"
#include "ropewalk/pairing.hpp"

namespace ropewalk::device {

/// Rotates each of `heads` in place. `angles` come from angles_at or angles_from.
template <class Member, detail::IsView View, class Angles>
KOKKOS_FUNCTION void rotate(const Member& member, const View& heads, const Angles& angles,
                            Pairing pairing, std::int64_t rotary_offset = 0) {
  using T = detail::ElementOf<View>;
  const detail::Heads<View> all{heads};
  const std::uint32_t pairs = angles.pairs();
  detail::require(rotary_offset >= 0 && rotary_offset <= all.width() - 2 * std::int64_t{pairs},
                  "ropewalk::device::rotate: the rotated channels do not lie within the head");
  const detail::ModelFacts& model = angles.model;
  detail::require(!model.has_pairing || pairing == model.pairing,
                  "ropewalk::device::rotate: the pairing is not that of the angles' model");
  detail::require(
      model.suits(all.width(), all.count() > 1 ? heads.stride(0) : 0, 2 * pairs, rotary_offset),
      "ropewalk::device::rotate: the heads' size is not that of the angles' model");
  detail::require(!model.is_axial,
                  "ropewalk::device::rotate: the angles' model needs a position on each axis");
  const bool interleaved = pairing == Pairing::interleaved;
  member.team_barrier();
  detail::share_out(member, pairs, [&](std::uint32_t pair) {
    const auto first = static_cast<std::uint32_t>(rotary_offset) + (interleaved ? 2 * pair : pair);
    const std::uint32_t second = first + (interleaved ? 1 : pairs);
    const auto turn = angles.template of_pair<T>(pair);
    for (std::uint32_t i = 0; i < all.count(); ++i) {
      const auto head = all[i];
      const auto turned = detail::rotate<T, 1>(
          {detail::bits_at(head, first), detail::bits_at(head, second)}, turn, false);
      detail::set_bits(head, first, turned.first);
      detail::set_bits(head, second, turned.second);
    }
  });
  member.team_barrier();
}

template <detail::IsView View, class Angles>
KOKKOS_FUNCTION void rotate(const View& heads, const Angles& angles, Pairing pairing,
                            std::int64_t rotary_offset = 0) {
  rotate(detail::Alone{}, heads, angles, pairing, rotary_offset);
}

/// With the pairing of the angles' frequencies, or else half_split.
template <class Member, detail::IsView View, class Angles>
KOKKOS_FUNCTION void rotate(const Member& member, const View& heads, const Angles& angles) {
  rotate(member, heads, angles, angles.model.pairing);
}

template <detail::IsView View, class Angles>
KOKKOS_FUNCTION void rotate(const View& heads, const Angles& angles) {
  rotate(detail::Alone{}, heads, angles);
}

}  // namespace ropewalk::device
