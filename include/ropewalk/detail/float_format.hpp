#pragma once

#include <cstdint>
#include <type_traits>

#include "ropewalk/detail/arch/compiler.hpp"

namespace ropewalk::detail {

// Public types are made of those in `opaque`. It has no functions, so that argument-dependent
// lookup in an application finds nothing internal.
namespace opaque {

/// A binary format narrower than float. The conversions are free of branches, so loops vectorise.
/// A magnitude that is too large becomes `OverflowCode`; codes above `LargestCode` are not finite.
/// An fnuz format has a bias one higher, and its only NaN has the code of -0.
template <int ExponentBits, int MantissaBits, std::uint32_t LargestCode, std::uint32_t OverflowCode,
          bool IsFnuz = false>
class FloatFormat {
 public:
  using Bits = std::conditional_t<(ExponentBits + MantissaBits < 8), std::uint8_t, std::uint16_t>;

  /// Rounds to nearest, ties to even.
  ROPEWALK_FUNCTION static Bits encode(float value) {
    const auto bits = bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = bits & 0x7fffffffU;
    const std::uint32_t round_up = (1U << (kDropped - 1)) - 1 + ((magnitude >> kDropped) & 1);
    std::uint32_t code = (magnitude - kRebias + round_up) >> kDropped;
    if constexpr (kRebias != 0) {
      const float aligned = bit_cast<float>(magnitude) + bit_cast<float>(+kSubnormalAnchor);
      const std::uint32_t subnormal = bit_cast<std::uint32_t>(aligned) - kSubnormalAnchor;
      code = magnitude < kRebias + (1U << 23) ? subnormal : code;
    }
    code = code < OverflowCode ? code : OverflowCode;
    code |= IsFnuz && code == 0 ? 0 : (bits >> 31) * kSign;
    return static_cast<Bits>(magnitude > kFloatInfinity ? kNan : code);
  }

  ROPEWALK_FUNCTION static float decode(Bits code) {
    if constexpr (kRebias == 0) {
      return bit_cast<float>(std::uint32_t{code} << kDropped);
    } else {
      const std::uint32_t magnitude = code & (kSign - 1);
      const float subnormal =
          bit_cast<float>(kSubnormalAnchor + magnitude) - bit_cast<float>(+kSubnormalAnchor);
      std::uint32_t bits = (magnitude << kDropped) + kRebias;
      bits = magnitude < (1U << MantissaBits) ? bit_cast<std::uint32_t>(subnormal) : bits;
      bits = magnitude > LargestCode ? kFloatInfinity | (magnitude << kDropped) : bits;
      if constexpr (IsFnuz) bits = code == kNan ? kFloatInfinity | (1U << 22) : bits;
      return bit_cast<float>(bits | (code & kSign) << (31 - ExponentBits - MantissaBits));
    }
  }

 private:
  static constexpr int kDropped = 23 - MantissaBits;
  static constexpr std::uint32_t kSign = 1U << (ExponentBits + MantissaBits);
  static constexpr std::uint32_t kNan = IsFnuz ? kSign : kSign - 1;
  static constexpr std::uint32_t kBias = (1U << (ExponentBits - 1)) - (IsFnuz ? 0 : 1);
  static constexpr std::uint32_t kRebias = (127 - kBias) << 23;
  static constexpr std::uint32_t kFloatInfinity = 0x7f800000U;
  // The float whose last place is worth this format's least subnormal.
  static constexpr std::uint32_t kSubnormalAnchor = kRebias + ((kDropped + 1U) << 23);
};

}  // namespace opaque

/// Narrows a double so that rounding the result to a shorter format rounds as if only once.
ROPEWALK_FUNCTION float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  const double widened = nearest;
  if (!(widened < value || widened > value)) return nearest;
  const bool overshoots = value > 0 ? widened > value : widened < value;
  return bit_cast<float>((bit_cast<std::uint32_t>(nearest) - (overshoots ? 1U : 0U)) | 1U);
}

}  // namespace ropewalk::detail
