#pragma once

#include <cmath>
#include <cstdint>

#include "reference/value.hpp"

// The steps that need only one head. `get(d)` gives its channel d.
namespace ropewalk::reference {

/// Of one token. Without a rotary width, nothing rotates.
struct Rotation {
  int rotary_dim = 0;
  int rotary_offset = 0;
  bool interleaved = false;
  const double* cos_sin = nullptr;  ///< The cosine of each pair, and then the sines.
  double magnitude = 1;             ///< Which has multiplied them.
  double slack = 0;                 ///< Of the library's cosines and sines.
};

/// Channel d after a turn by `sign` times its angle.
template <class Get>
ROPEWALK_FUNCTION Value rotated(const Get& get, int d, const Rotation& rotation,
                                const Precision& precision, int sign = 1) {
  const int place = d - rotation.rotary_offset;
  const Value own = get(d);
  if (place < 0 || place >= rotation.rotary_dim) return own;
  const int pairs = rotation.rotary_dim / 2;
  const bool is_first = rotation.interleaved ? place % 2 == 0 : place < pairs;
  const Value other = get(d + (is_first ? 1 : -1) * (rotation.interleaved ? 1 : pairs));
  const double* cosine = rotation.cos_sin + (rotation.interleaved ? place / 2 : place % pairs);
  const double slack = own.slack + other.slack;
  const double size = fabs(own.exact) + fabs(other.exact) + slack;
  return precision.rounded(
      {own.exact * cosine[0] + (is_first ? -sign : sign) * other.exact * cosine[pairs],
       slack * rotation.magnitude + size * (rotation.slack + precision.arithmetic)});
}

/// Channel d after the Hadamard transform of each block, if there are blocks.
template <class Get>
ROPEWALK_FUNCTION Value transformed(const Get& get, int d, int block, const Precision& precision) {
  if (block == 0) return get(d);
  Value sum;
  for (int j = 0; j < block; ++j) {
    const Value x = precision.computed(get(d - d % block + j));
    bool is_negative = false;
    for (int both = d & j; both != 0; both &= both - 1) is_negative = !is_negative;
    sum = {sum.exact + (is_negative ? -x.exact : x.exact), sum.slack + x.slack};
  }
  const double root = sqrt(static_cast<double>(block));
  return precision.rounded({sum.exact / root, sum.slack / root});
}

struct PositionScale {
  double beta;
  std::int64_t interval;
  std::int64_t offset;

  [[nodiscard]] ROPEWALK_FUNCTION Value scaled(Value x, std::int64_t position,
                                               const Precision& precision) const {
    const std::int64_t passed = (position + offset) / interval;
    const double factor = 1 + beta * log(1 + static_cast<double>(passed));
    return precision.rounded(x * Value{factor, 4 * precision.arithmetic * factor});
  }
};

}  // namespace ropewalk::reference
