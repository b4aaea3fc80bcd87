#pragma once

#include <cmath>
#include <cstdint>

#include "ropewalk/detail/arch/compiler.hpp"

// The reference of the tests and the benchmarks: every step from its definition, in float64. It
// works out one channel at a time and allocates nothing, so that it also runs on a GPU.
namespace ropewalk::reference {

/// An exact value, and how far from it the library's roundings can take a result.
struct Value {
  double exact = 0;
  double slack = 0;
};

ROPEWALK_FUNCTION Value operator-(Value a, Value b) {
  return {a.exact - b.exact, a.slack + b.slack};
}

ROPEWALK_FUNCTION Value operator*(Value a, Value b) {
  return {a.exact * b.exact, a.slack * (fabs(b.exact) + b.slack) + fabs(a.exact) * b.slack};
}

/// Of the type to which a step rounds its result.
struct Precision {
  double roundoff = 0;  ///< Half the distance from 1 to the next number.
  double least_normal = 0;
  double arithmetic = 0;  ///< The relative error of one operation within a step.

  /// The most that rounding can move a value of this size.
  [[nodiscard]] ROPEWALK_FUNCTION double rounding_error(double magnitude) const {
    constexpr std::uint64_t exponent_bits = std::uint64_t{0x7ff} << 52;
    const auto power = detail::bit_cast<std::uint64_t>(magnitude) & exponent_bits;
    return roundoff * fmax(detail::bit_cast<double>(power), least_normal);
  }

  [[nodiscard]] ROPEWALK_FUNCTION Value rounded(Value x) const {
    return {x.exact, x.slack + rounding_error(fabs(x.exact) + x.slack)};
  }

  /// After a sum or a root, which take many operations.
  [[nodiscard]] ROPEWALK_FUNCTION Value computed(Value x) const {
    return {x.exact, x.slack + 16 * arithmetic * fabs(x.exact)};
  }
};

}  // namespace ropewalk::reference
