#pragma once

#include <cstdint>

#include "plan/features.hpp"

namespace ropewalk::detail {

/// The smallest piece of work: two packs of one head, half the rotary width apart.
///
/// With half-split pairs the two packs are each other's partners. With interleaved pairs each pack
/// holds whole pairs. The channels that do not rotate are split into units in the same way.
struct Unit {
  std::uint32_t first;  ///< The first channel of each pack.
  std::uint32_t second;
  bool rotates;
  bool has_second;
  std::uint32_t lower_pair;  ///< The angles are those of N / 2 pairs from each of these.
  std::uint32_t upper_pair;
};

ROPEWALK_FUNCTION std::uint32_t units_in(const Stream& stream, std::uint32_t pack) {
  return (stream.width + 2 * pack - 1) / (2 * pack);
}

template <Features F>
ROPEWALK_FUNCTION bool is_interleaved(const Rotation& rotation) {
  return takes<F, kInterleaved, kHalfSplit>(rotation.interleaved);
}

template <int N, Features F>
ROPEWALK_FUNCTION Unit unit_of(const Stream& stream, bool interleaved, std::uint32_t index) {
  const std::uint32_t start = index * N;
  if (has(F, kAbreast)) return {start, start, false, false, 0, 0};  // One pack, as none rotates.
  const std::uint32_t half = (has(F, kUneven) ? stream.rotary_dim : stream.width) / 2;
  if (has(F, kUneven) && start >= half) {
    const std::uint32_t rest = stream.width - stream.rotary_dim;
    const std::uint32_t first = start - half;
    const std::uint32_t second = first + (rest + 2 * N - 1) / (2 * N) * N;
    const auto skip_rotary = [&](std::uint32_t channel) {
      return channel < stream.rotary_offset ? channel : channel + stream.rotary_dim;
    };
    return {skip_rotary(first), skip_rotary(second), false, second < rest, 0, 0};
  }
  const std::uint32_t offset = has(F, kUneven) ? stream.rotary_offset : 0;
  const bool rotates = has(F, kPairings) && (!has(F, kUnrotated) || stream.rotary_dim != 0);
  Unit unit{offset + start, offset + start + half, rotates, true, start, start + N / 2};
  if (interleaved && N == 1) {
    unit.first += start;
    unit.second = unit.first + 1;
  } else if (interleaved) {
    unit.lower_pair = start / 2;
    unit.upper_pair = (start + half) / 2;
  }
  return unit;
}

}  // namespace ropewalk::detail
