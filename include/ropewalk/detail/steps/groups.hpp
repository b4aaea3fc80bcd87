#pragma once

#include <cmath>
#include <cstdint>

#include "ropewalk/detail/divisor.hpp"
#include "ropewalk/detail/steps/encode.hpp"
#include "ropewalk/detail/steps/norm.hpp"
#include "ropewalk/formats.hpp"

// The arithmetic of a GroupFormat: from a group's values to its scale, and on to their codes.
// Magnitudes are compared as bits, which puts a NaN above infinity and survives fast math.
namespace ropewalk::detail {

using E2m1 = opaque::FloatFormat<2, 1, 7, 7>;

struct GroupRule {
  float largest_element = 0;
  float least_scale = 0;
  ElementFormat element = ElementFormat::e4m3;
  ScaleFormat scale = ScaleFormat::float32;
  bool power_of_two = false;
  bool by_reciprocal = false;
  bool ties_away = false;
  bool four_over_six = false;

  [[nodiscard]] ROPEWALK_FUNCTION bool is_fp8() const {
    return element != ElementFormat::int8 && !is_fp4();
  }
  [[nodiscard]] ROPEWALK_FUNCTION bool is_fp4() const { return element == ElementFormat::e2m1; }
  [[nodiscard]] ROPEWALK_FUNCTION Type fp8_type() const {
    return static_cast<Type>(static_cast<int>(Type::float8_e4m3) + static_cast<int>(element));
  }
};

/// Calls visit(rule). For the usual rules it is compiled apart, and so has no tests of them inside.
template <class Visit>
ROPEWALK_FUNCTION void specialise(const GroupRule& rule, const Visit& visit) {
  using Element = ElementFormat;
  const auto visit_if = [&](Element element, ScaleFormat scale,
                            bool by_reciprocal) ROPEWALK_INLINED {
    const bool ties_away = element == Element::int8;
    if (rule.element != element || rule.scale != scale || rule.by_reciprocal != by_reciprocal ||
        rule.ties_away != ties_away || rule.four_over_six)
      return false;
    visit(GroupRule{rule.largest_element, rule.least_scale, element, scale, rule.power_of_two,
                    by_reciprocal, ties_away});
    return true;
  };
  const bool is_usual = visit_if(Element::e4m3, ScaleFormat::float32, false) ||
                        visit_if(Element::e4m3, ScaleFormat::float32, true) ||
                        visit_if(Element::e2m1, ScaleFormat::e4m3, true) ||
                        visit_if(Element::int8, ScaleFormat::float32, true);
  if (!is_usual) visit(rule);
}

/// The largest magnitude of several packs. fp8 has a code for NaN, so its scale passes one over. In
/// the other formats, the scale must carry it.
template <int N>
class Magnitudes {
 public:
  ROPEWALK_FUNCTION void add(const GroupRule& rule, const Pack<float, N>& x) {
    if constexpr (kIsVector<N>) {
      const auto bits = bit_cast<Words>(x).at & kMagnitudeBits;
      const auto counted = rule.is_fp8() ? (bits > kInfinityBits ? 0 : bits) : bits;
      so_far_ = larger(Words{counted}, so_far_);
    } else if (rule.is_fp8()) {
      auto most = bit_cast<float>(so_far_.at[0]);
      repeat<N>([&](int i) { most = larger_magnitude(most, x.at[i]); });
      so_far_.at[0] = bit_cast<std::uint32_t>(most);
    } else {
      const auto bits = bit_cast<Words>(x);
      repeat<N>([&](int i) { so_far_.at[0] = larger(so_far_.at[0], bits.at[i] & kMagnitudeBits); });
    }
  }

  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t largest() const { return largest_of(so_far_); }

 private:
  using Words = Pack<std::uint32_t, N>;

  /// A NaN as `value` is passed over.
  ROPEWALK_FUNCTION static float larger_magnitude(float so_far, float value) {
    if constexpr (ROPEWALK_ON_GPU) return fmaxf(so_far, fabsf(value));
    return std::fabs(value) > so_far ? std::fabs(value) : so_far;
  }

  template <int Count>
  ROPEWALK_FUNCTION static std::uint32_t largest_of(const Pack<std::uint32_t, Count>& x) {
    if constexpr (Count == 1) {
      return x.at[0];
    } else if constexpr (Count == 2) {
      return larger(x.at[0], x.at[1]);
    } else {
      const auto [low, high] = Permute<std::uint32_t, Count / 2>::split(x);
      return largest_of(larger(low, high));
    }
  }

  // A CPU compares whole vectors until the end.
  std::conditional_t<kIsVector<N>, Words, Pack<std::uint32_t, 1>> so_far_{};
};

/// The bits to store for a group. `global` multiplies every scale of its cache.
ROPEWALK_FUNCTION std::uint32_t choose_scale(const GroupRule& rule, std::uint32_t largest,
                                             float global) {
  const float fitting = bit_cast<float>(largest) / (rule.largest_element * global);
  const std::uint32_t bits = larger(bit_cast<std::uint32_t>(fitting) & kMagnitudeBits,
                                    bit_cast<std::uint32_t>(rule.least_scale));
  const bool is_finite = bits < kInfinityBits;
  const std::uint32_t fraction = rule.power_of_two ? 0x7fffff : 0;
  const std::uint32_t scale = (bits + fraction) & ~fraction;
  if (rule.scale == ScaleFormat::e8m0) return is_finite ? scale >> 23 : 0xff;
  if (rule.scale == ScaleFormat::float32) return is_finite || rule.is_fp8() ? scale : kNanBits;
  return is_finite ? narrow<float8_e4m3>(bit_cast<Pack<float, 1>>(scale)).at[0] : 0x7f;
}

/// What the elements are multiplied by.
ROPEWALK_FUNCTION float scale_from(const GroupRule& rule, std::uint32_t stored, float global) {
  if (rule.scale == ScaleFormat::float32) return bit_cast<float>(stored);
  if (rule.scale == ScaleFormat::e8m0) {
    // The two ends are 2^-127 and NaN.
    return bit_cast<float>(stored << 23 | (stored == 0 || stored == 0xff ? 1U << 22 : 0));
  }
  return widen<float8_e4m3>(Bits<Fp8, 1>{{static_cast<std::uint8_t>(stored)}}).at[0] * global;
}

/// What quotients() needs: the scale, or its reciprocal if the rule multiplies.
ROPEWALK_FUNCTION float factor_for(const GroupRule& rule, float scale) {
  return rule.by_reciprocal && scale != 0 ? 1 / scale : scale;
}

/// x / scale, or 0 where the scale is 0.
template <int N>
ROPEWALK_FUNCTION Pack<float, N> quotients(const GroupRule& rule, const Pack<float, N>& x,
                                           float factor) {
  if (rule.by_reciprocal || factor == 0) return x * broadcast<N>(factor);
  return arch::Divider(factor)(x);
}

template <int N>
ROPEWALK_FUNCTION Bits<Fp8, N> int8_codes(const Pack<float, N>& x, bool ties_away) {
  const auto clamped = larger(smaller(x, broadcast<N>(127.0F)), broadcast<N>(-128.0F));
  // Adding 1.5 * 2^23 rounds to even, and leaves the integer in the sum's last bits.
  if (!ties_away)
    return low_bytes(bit_cast<Pack<std::uint32_t, N>>(clamped + broadcast<N>(0x1.8p23F)));
  return low_bytes(generate<std::uint32_t, N>([&](int i) {
    return static_cast<std::int32_t>(clamped.at[i] + copysignf(0.5F, clamped.at[i]));
  }));
}

/// The code of a magnitude follows three lines, and then stays at 7. Adding 2^23 rounds each line's
/// value once, and leaves it in the sum's last bits.
template <int N>
ROPEWALK_FUNCTION Pack<std::uint32_t, N> e2m1_codes(const Pack<std::uint32_t, N>& bits) {
  using Words = Pack<std::uint32_t, N>;
  const auto x = bit_cast<Pack<float, N>>(bits);
  const auto magnitudes = generate<float, N>([&](int i) { return fabsf(x.at[i]); });
  const auto on_line = [&](float slope, float start) {
    return bit_cast<Words>(
        multiply_add(magnitudes, broadcast<N>(slope), broadcast<N>(0x1p23F + start)));
  };
  const auto seven = broadcast<N>(bit_cast<std::uint32_t>(0x1p23F + 7));
  return smaller(smaller(on_line(2, 0), on_line(1, 2)), smaller(on_line(0.5F, 4), seven));
}

/// What e2m1 loses of x with a scale: the squared errors, in 2^-26 of the group's `largest`
/// magnitude squared. They are whole numbers, so that their sum does not depend on its order.
template <int N>
ROPEWALK_FUNCTION std::uint32_t squared_errors(const GroupRule& rule, const Pack<float, N>& x,
                                               float scale, float largest) {
  const auto elements = quotients(rule, x, factor_for(rule, scale));
  const auto codes = e2m1_codes(bit_cast<Pack<std::uint32_t, N>>(elements));
  const float unit = 0x1p13F / largest;
  std::uint32_t sum = 0;
  repeat<N>([&](int i) {
    const auto element = E2m1::value_of<float>(codes.at[i] & 7U);
    const float error = std::fma(element, scale, -fabsf(x.at[i])) * unit;
    sum += static_cast<std::uint32_t>(error * error < 0x1p26F ? error * error : 0x1p26F);
  });
  return sum;
}

/// For elements of one byte.
template <int N>
ROPEWALK_FUNCTION Bits<Fp8, N> byte_codes(const GroupRule& rule, const Pack<float, N>& x) {
  if (rule.is_fp8()) return visit_fp8(rule.fp8_type(), [&]<class E>(E) { return narrow<E>(x); });
  return int8_codes(x, rule.ties_away);
}

template <int N>
ROPEWALK_FUNCTION Pack<float, N> from_byte_codes(const GroupRule& rule, const Bits<Fp8, N>& bits) {
  if (rule.is_fp8()) return visit_fp8(rule.fp8_type(), [&]<class E>(E) { return widen<E>(bits); });
  const auto codes = bit_cast<Elements<std::int8_t, N>>(bits);
  return generate<float, N>([&](int i) { return static_cast<float>(codes.at[i]); });
}

/// For elements of e2m1.
template <int N>
requires(N <= 8) ROPEWALK_FUNCTION Bits<Fp8, N / 2> nibble_codes(const GroupRule& rule,
                                                                 const Pack<float, N>& x) {
  auto bits = bit_cast<Pack<std::uint32_t, N>>(x);
  // Setting the last bit moves a tie outwards, and takes no other value past one.
  if (ROPEWALK_RARELY(rule.ties_away))
    bits = generate<std::uint32_t, N>([&](int i) { return bits.at[i] | 1; });
  const auto magnitudes = e2m1_codes(bits);
  Bits<Fp8, N / 2> packed;
  if constexpr (kIsVector<N>) {
    const auto places = generate<std::uint32_t, N>([](int i) { return 4 * i; });
    packed.at[0] = sum_by_halves(
        Pack<std::uint32_t, N>{((magnitudes.at & 7) | (bits.at >> 28 & 8)) << places.at});
  } else {
    std::uint32_t codes = 0;
    std::uint32_t signs = 0;
    repeat<N>([&](int from_last) {
      codes = 16 * codes + (magnitudes.at[N - 1 - from_last] - bit_cast<std::uint32_t>(0x1p23F));
      signs = signs << 4 | bits.at[N - 1 - from_last] >> 28;
    });
    packed.at[0] = codes | (signs & 0x88888888);
  }
  return packed;
}

template <int N>
requires(N > 8) ROPEWALK_FUNCTION Bits<Fp8, N / 2> nibble_codes(const GroupRule& rule,
                                                                const Pack<float, N>& x) {
  const auto [low, high] = Permute<float, N / 2>::split(x);
  return bit_cast<Bits<Fp8, N / 2>>(
      Two<Bits<Fp8, N / 4>>{nibble_codes(rule, low), nibble_codes(rule, high)});
}

template <int N>
ROPEWALK_FUNCTION Pack<float, N> from_nibble_codes(std::uint32_t codes) {
  if constexpr (kIsVector<N>) {
    const auto places = generate<std::uint32_t, N>([](int i) { return 4 * i; });
    return values_of(opaque::SmallFloat<E2m1>{},
                     Pack<std::uint32_t, N>{broadcast<N>(codes).at >> places.at & 0xf});
  } else if constexpr (!ROPEWALK_ON_GPU || N == 1) {
    return generate<float, N>([&](int i) { return E2m1::value_of<float>(codes >> 4 * i & 0xf); });
  } else {
    // In these bits of an e4m3, a code stands for 1/64 of its value.
    const auto as_fp8 = [](std::uint32_t four) {
      return widen<float8_e4m3>(
          Bits<Fp8, 4>{{(four & 0x07070707) << 2 | (four & 0x08080808) << 4}});
    };
    const Two<Pack<float, 4>> halves{as_fp8(codes), as_fp8(codes >> 4)};
    return generate<float, N>(
        [&](int i) { return 64 * (i % 2 == 0 ? halves.first : halves.second).at[i / 2]; });
  }
}

}  // namespace ropewalk::detail
