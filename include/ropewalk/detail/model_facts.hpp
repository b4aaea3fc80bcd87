#pragma once

#include <cstdint>

#include "ropewalk/detail/arch/compiler.hpp"
#include "ropewalk/pairing.hpp"

namespace ropewalk::detail {

/// Phases are formed from 32-bit positions.
inline constexpr std::int64_t kComputedPositions = std::int64_t{1} << 32;

/// What Frequencies know beside their values, in a form that a kernel can capture.
struct ModelFacts {
  bool has_pairing = false;
  Pairing pairing = Pairing::half_split;
  std::int64_t head_size = 0;  ///< 0 if it is not known.
  std::int64_t position_limit = kComputedPositions;
  bool is_axial = false;

  bool operator==(const ModelFacts&) const = default;

  /// The model's head may also be the end of a wider one, as MLA's rope part is, or be cut to the
  /// channels that rotate. `pitch` tells such a slice from heads that were split wrongly: it is the
  /// least distance between two heads of any tokens, or 0 if there is only one.
  [[nodiscard]] ROPEWALK_FUNCTION bool suits(std::int64_t width, std::int64_t pitch,
                                             std::int64_t rotary_dim,
                                             std::int64_t rotary_offset) const {
    const bool is_slice = width == rotary_dim && (pitch == 0 || pitch >= head_size);
    return head_size == 0 || width == head_size || width - rotary_offset == head_size || is_slice;
  }
};

}  // namespace ropewalk::detail
