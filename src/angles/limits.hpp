#pragma once

#include <cmath>
#include <cstdint>

#include "plan/refuse.hpp"
#include "ropewalk/frequencies.hpp"

// Far beyond any model, and small enough that a mistake is refused instead of exhausting memory.
namespace ropewalk::detail {

inline constexpr std::int64_t kMaxRotaryDim = 1 << 16;
inline constexpr std::int64_t kMaxTableGib = 16;
inline constexpr double kMaxRadians = 1e9;

inline void require_valid(const char* operation, const Frequencies& frequencies) {
  const auto pairs = static_cast<std::int64_t>(frequencies.radians.size());
  if (!frequencies.rotates) {
    if (pairs == 0) return;
    refuse(operation, "there are ", pairs, " frequencies; it needs none, since rotates is false");
  }
  if (pairs < 1 || pairs > kMaxRotaryDim / 2) {
    refuse(operation, "there are ", pairs, " frequencies; it needs from 1 to ", kMaxRotaryDim / 2);
  }
  for (const double radians : frequencies.radians) {
    if (std::abs(radians) <= kMaxRadians) continue;
    refuse(operation, "a frequency is ", radians, "; it needs to be within ", kMaxRadians, " of 0");
  }
  if (frequencies.head_size.value_or(1) < 1 || frequencies.position_limit.value_or(1) < 1) {
    refuse(operation, "head_size or position_limit is below 1; it needs to be positive or absent");
  }
  if (!std::isfinite(frequencies.magnitude)) {
    refuse(operation, "the magnitude is ", frequencies.magnitude, "; it needs to be finite");
  }
}

}  // namespace ropewalk::detail
