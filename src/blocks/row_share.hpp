#pragma once

#include <cstdint>

#include "blocks/transfer.hpp"
#include "primitives/convert.hpp"

namespace ropewalk::detail {

/// A thread's place among those that reduce one row together. On a CPU it is alone.
struct Team {
  std::uint32_t member = 0;
  std::uint32_t size = 1;
};

/// Calls visit(two packs of C reals) over this member's share of a source row, padded with zeros.
///
/// The shares depend on C and the width alone, never on the pack N that the call's alignment allows
/// or on what else the call does. So a row's sum has the same bits in every call.
template <class T, int C, bool IsEven, class Visit>
ROPEWALK_FUNCTION void for_share_of_row(const Stream& stream, const Row& row, const Team& team,
                                        bool is_packable, const Visit& visit) {
  const char* start = address_of<T, C, kFar>(stream.source, row, 0);
  const std::int64_t stride = stream.source.channel_stride;
  const auto load_pack = [&](std::uint32_t channel) {
    Bits<T, C> bits{};
    if (IsEven || (is_packable && channel + C <= stream.width)) {
      load_once(bits, start + channel * sizeof(T));
    } else if (channel < stream.width) {
      bits = load_strided<T, C>(start + channel * stride, stride, stream.width - channel);
    }
    return widen<T>(bits);
  };
  for (std::uint32_t channel = team.member * C; channel < stream.width;
       channel += 2 * C * team.size) {
    visit(Two<Reals<T, C>>{load_pack(channel), load_pack(channel + C * team.size)});
  }
}

}  // namespace ropewalk::detail
