#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "ropewalk/detail/arch/arch.hpp"
#include "ropewalk/scalars.hpp"

// Between stored bits and the type of the arithmetic. Every form rounds to nearest even.
namespace ropewalk::detail {

// A compiler does not vectorise the conversion of single elements reliably.

template <class Format, int N>
ROPEWALK_FUNCTION Pack<std::uint32_t, N> codes_of(opaque::SmallFloat<Format> /*type*/,
                                                  const Pack<float, N>& x) {
  return {Format::template code_of<decltype(Pack<std::uint32_t, N>::at)>(x.at)};
}

template <class Format, int N>
ROPEWALK_FUNCTION Pack<float, N> values_of(opaque::SmallFloat<Format> /*type*/,
                                           const Pack<std::uint32_t, N>& codes) {
  return {Format::template value_of<decltype(Pack<float, N>::at)>(codes.at)};
}

template <class T, class Word, int Words>
ROPEWALK_FUNCTION auto widen_from(T /*type*/, const Pack<Word, Words>& bits) {
  constexpr int n = sizeof(bits) / sizeof(T);
  if constexpr (std::is_floating_point_v<T>) {
    return bit_cast<Reals<T, n>>(bits);
  } else if constexpr (std::is_same_v<T, bfloat16> && n > 1) {
    return generate<float, n>([&](int i) {
      return bit_cast<float>(i % 2 == 0 ? bits.at[i / 2] << 16 : bits.at[i / 2] & 0xffff0000U);
    });
  } else if constexpr (kIsVector<n>) {
    const auto codes = bit_cast<Elements<Bits<T, 1>, n>>(bits);
    return values_of(T{}, generate<std::uint32_t, n>([&](int i) { return codes.at[i].at[0]; }));
  } else {
    const auto elements = bit_cast<Elements<T, n>>(bits);
    return generate<float, n>([&](int i) { return arch::widen_one(elements.at[i]); });
  }
}

template <int N>
ROPEWALK_FUNCTION Bits<std::uint8_t, N> low_bytes(const Pack<std::uint32_t, N>& words) {
  return bit_cast<Bits<std::uint8_t, N>>(
      generate<std::uint8_t, N>([&](int i) { return std::uint8_t(words.at[i]); }));
}

template <class T, class E, int N>
ROPEWALK_FUNCTION Bits<T, N> narrow_to(T /*type*/, const Pack<E, N>& x) {
  if constexpr (std::is_floating_point_v<T>) {
    return bit_cast<Bits<T, N>>(x);
  } else if constexpr (N == 1) {
    return bit_cast<Bits<T, 1>>(bit_cast<Elements<T, 2>>(arch::narrow_two<T>(x.at[0], 0)).at[0]);
  } else if constexpr (kIsVector<N>) {
    const auto codes = codes_of(T{}, x);
    if constexpr (sizeof(T) == 1) {
      return low_bytes(codes);
    } else {
      return bit_cast<Bits<T, N>>(
          generate<std::uint16_t, N>([&](int i) { return std::uint16_t(codes.at[i]); }));
    }
  } else {
    Elements<Bits<T, 2>, N / 2> pairs;
    ROPEWALK_UNROLL
    for (int i = 0; i < N / 2; ++i) pairs.at[i] = arch::narrow_two<T>(x.at[2 * i], x.at[2 * i + 1]);
    return bit_cast<Bits<T, N>>(pairs);
  }
}

template <class T, class E, int N>
ROPEWALK_FUNCTION Two<Bits<T, N>> narrow_to(T type, const Two<Pack<E, N>>& x) {
  return {narrow_to(type, x.first), narrow_to(type, x.second)};
}

template <class T, class Word, int Words>
ROPEWALK_FUNCTION auto widen(const Pack<Word, Words>& bits) {
  return widen_from(T{}, bits);
}

template <class T, class P>
ROPEWALK_FUNCTION auto widen(const Two<P>& bits) {
  return Two<decltype(widen<T>(bits.first))>{widen<T>(bits.first), widen<T>(bits.second)};
}

/// Rounds one pack or two.
template <class T, class P>
ROPEWALK_FUNCTION auto narrow(const P& reals) {
  return narrow_to(T{}, reals);
}

/// Each NaN becomes the quiet one without a payload, which rounding cannot carry away.
/// NAN and isnan would draw warnings in a program that is compiled with fast math.
template <int N>
ROPEWALK_FUNCTION Pack<float, N> with_plain_nans(const Pack<float, N>& x) {
  const auto nan = bit_cast<float>(0x7fc00000U);
  // NOLINTBEGIN(misc-redundant-expression)
  if constexpr (kIsVector<N>) {
    return {x.at == x.at ? x.at : broadcast<N>(nan).at};
  } else {
    return generate<float, N>([&](int i) { return x.at[i] == x.at[i] ? x.at[i] : nan; });
  }
  // NOLINTEND(misc-redundant-expression)
}

/// Rounds the bits of floats to bfloat16, in their upper halves. A NaN's lower half must be zero.
template <int N>
ROPEWALK_FUNCTION Pack<std::uint32_t, N> round_upper_halves(const Pack<std::uint32_t, N>& words) {
  return {words.at + 0x7fff + ((words.at >> 16) & 1)};
}

/// Between float and double.
template <class To, class From, int N>
ROPEWALK_FUNCTION Pack<To, N> convert(const Pack<From, N>& x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else {
    return generate<To, N>([&](int i) { return static_cast<To>(x.at[i]); });
  }
}

inline constexpr std::uint32_t kMagnitudeBits = 0x7fffffff;
inline constexpr std::uint32_t kInfinityBits = 0x7f800000;
inline constexpr std::uint32_t kNanBits = 0x7fc00000;

/// The largest finite value of T, or of float for double.
template <class T>
inline constexpr float kLargest = std::is_same_v<T, float16>    ? 65504
                                  : std::is_same_v<T, bfloat16> ? 0x1.fep127F
                                                                : 0x1.fffffep127F;

// These compare bits, which survives fast math.
ROPEWALK_FUNCTION bool is_finite(float x) {
  return (bit_cast<std::uint32_t>(x) & kMagnitudeBits) < kInfinityBits;
}

/// x, limited to T's finite range if `stays_finite`.
template <class T>
ROPEWALK_FUNCTION float saturated(float x, bool stays_finite) {
  const auto bits = bit_cast<std::uint32_t>(x);
  const auto largest = bit_cast<std::uint32_t>(float{kLargest<T>});
  const bool is_cut = stays_finite && (bits & kMagnitudeBits) > largest;
  return bit_cast<float>(is_cut ? (bits & ~kMagnitudeBits) | largest : bits);
}

/// Rounds to T, but never a finite value to an infinity.
template <class T, int N>
ROPEWALK_FUNCTION Bits<T, N> narrow_saturating(const Pack<float, N>& x) {
  return narrow<T>(convert<Real<T>>(
      generate<float, N>([&](int i) { return saturated<T>(x.at[i], is_finite(x.at[i])); })));
}

/// The values of T as floats. A double that is finite stays so.
template <class T, class P>
ROPEWALK_FUNCTION auto as_floats(const P& bits) {
  const auto x = widen<T>(bits);
  if constexpr (std::is_same_v<T, double>) {
    return generate<float, sizeof(x) / sizeof(double)>([&](int i) {
      const bool was_finite = bit_cast<std::uint64_t>(double{x.at[i]}) << 1 >> 53 != 0x7ff;
      return saturated<float>(static_cast<float>(x.at[i]), was_finite);
    });
  } else {
    return x;
  }
}

/// Two packs of angles or of a norm's weights, whose type is known only at run time. They stay as
/// bits until they are used, since a GPU thread that converts them waits for their load.
template <class T, int N>
class RawReals {
 public:
  template <class P>
  ROPEWALK_FUNCTION void keep(const Two<P>& packs) {
    memcpy(static_cast<void*>(&bits_.first), &packs.first, sizeof(P));
    memcpy(static_cast<void*>(&bits_.second), &packs.second, sizeof(P));
  }

  /// E is the type of what was kept.
  template <class E>
  [[nodiscard]] ROPEWALK_FUNCTION Two<Reals<T, N>> as() const {
    Two<Bits<E, N>> bits;
    memcpy(static_cast<void*>(&bits.first), &bits_.first, sizeof(bits.first));
    memcpy(static_cast<void*>(&bits.second), &bits_.second, sizeof(bits.second));
    return {convert<Real<T>>(widen<E>(bits.first)), convert<Real<T>>(widen<E>(bits.second))};
  }

 private:
  Two<Bits<Real<T>, N>> bits_;
};

}  // namespace ropewalk::detail
