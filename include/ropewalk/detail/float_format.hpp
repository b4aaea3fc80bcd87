#pragma once

#include <cstdint>
#include <type_traits>

#include "ropewalk/detail/arch/compiler.hpp"

namespace ropewalk::detail {

// Public types are made of those in `opaque`. It has no functions, so that argument-dependent
// lookup in an application finds nothing internal.
namespace opaque {

/// A binary format narrower than float. The conversions are free of branches.
/// A magnitude that is too large becomes `OverflowCode`; codes above `LargestCode` are not finite.
/// An fnuz format has a bias one higher, and its only NaN has the code of -0.
template <int ExponentBits, int MantissaBits, std::uint32_t LargestCode, std::uint32_t OverflowCode,
          bool IsFnuz = false>
class FloatFormat {
 public:
  using Bits = std::conditional_t<(ExponentBits + MantissaBits < 8), std::uint8_t, std::uint16_t>;

  static constexpr int kMantissaBits = MantissaBits;
  static constexpr std::uint32_t kLargest = LargestCode;
  static constexpr std::uint32_t kOverflow = OverflowCode;
  static constexpr std::uint32_t kSign = 1U << (ExponentBits + MantissaBits);
  static constexpr std::uint32_t kNan = IsFnuz ? kSign : kSign - 1;
  static constexpr std::uint32_t kBias = (1U << (ExponentBits - 1)) - (IsFnuz ? 0 : 1);

  /// Rounds to nearest, ties to even.
  ROPEWALK_FUNCTION static Bits encode(float value) {
    return static_cast<Bits>(code_of<std::uint32_t>(value));
  }

  ROPEWALK_FUNCTION static float decode(Bits code) { return value_of<float>(std::uint32_t{code}); }

  // The same for one float and its word, or for a CPU's vectors of them.

  template <class Word, class Float>
  ROPEWALK_FUNCTION static Word code_of(Float value) {
    const auto bits = bit_cast<Word>(value);
    const Word magnitude = bits & 0x7fffffffU;
    const Word round_up = (1U << (kDropped - 1)) - 1 + ((magnitude >> kDropped) & 1);
    Word code = (magnitude - kRebias + round_up) >> kDropped;
    if constexpr (kRebias != 0) {
      const Float aligned = bit_cast<Float>(magnitude) + bit_cast<float>(+kSubnormalAnchor);
      const Word subnormal = bit_cast<Word>(aligned) - kSubnormalAnchor;
      code = magnitude < kRebias + (1U << 23) ? subnormal : code;
    }
    code = code < OverflowCode ? code : Word{} + OverflowCode;
    const Word with_sign = code | (bits >> 31) * kSign;
    if constexpr (IsFnuz) {
      code = code == 0 ? code : with_sign;
    } else {
      code = with_sign;
    }
    return magnitude > kFloatInfinity ? Word{} + kNan : code;
  }

  template <class Float, class Word>
  ROPEWALK_FUNCTION static Float value_of(Word code) {
    if constexpr (kRebias == 0) {
      return bit_cast<Float>(code << kDropped);
    } else {
      const Word magnitude = code & (kSign - 1);
      const Float subnormal =
          bit_cast<Float>(kSubnormalAnchor + magnitude) - bit_cast<float>(+kSubnormalAnchor);
      Word bits = (magnitude << kDropped) + kRebias;
      bits = magnitude < (1U << MantissaBits) ? bit_cast<Word>(subnormal) : bits;
      bits = magnitude > LargestCode ? kFloatInfinity | (magnitude << kDropped) : bits;
      if constexpr (IsFnuz) bits = code == kNan ? Word{} + (kFloatInfinity | (1U << 22)) : bits;
      return bit_cast<Float>(bits | (code & kSign) << (31 - ExponentBits - MantissaBits));
    }
  }

 private:
  static constexpr int kDropped = 23 - MantissaBits;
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
