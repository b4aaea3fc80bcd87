#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "ropewalk/detail/array.hpp"
#include "ropewalk/detail/convert.hpp"
#include "ropewalk/detail/strided_view.hpp"

// To a narrower format and back: fp8 with a scale, or from float32 to a 16-bit type.
namespace ropewalk::detail {

// Until they are decoded, stored elements have the one of these types that is of their size.
using Fp8 = float8_e4m3;
using Half = float16;

struct Encoding {
  Type format = Type::none;
  bool scale_per_slot = false;  ///< The write chooses the scale and stores it in the cache entry.
  bool power_of_two_scales = false;
  float scale = 1;               ///< Applies if there are no `scales`.
  StridedView<float, 3> scales;  ///< [pages, page_size, heads]; given ones vary by head at most.
};

ROPEWALK_FUNCTION bool is_fp8_format(Type format) { return format < Type::float16; }

/// visit(Fp8{}) or visit(Half{}), for activations of T that are stored in `format`.
template <class T, class Visit>
ROPEWALK_FUNCTION auto visit_stored([[maybe_unused]] Type format, const Visit& visit) {
  if constexpr (std::is_same_v<T, float>) {
    if (!is_fp8_format(format)) return visit(Half{});
  }
  return visit(Fp8{});
}

/// visit(a value of the fp8 type that `format` names).
template <class Visit>
ROPEWALK_FUNCTION auto visit_fp8(Type format, const Visit& visit) {
  if (format == Type::float8_e4m3) return visit(float8_e4m3{});
  if (format == Type::float8_e5m2) return visit(float8_e5m2{});
  return format == Type::float8_e4m3fnuz ? visit(float8_e4m3fnuz{}) : visit(float8_e5m2fnuz{});
}

template <class T, int N>
ROPEWALK_FUNCTION Two<Bits<Fp8, N>> encode(Fp8 /*stored*/, const Two<Bits<T, N>>& x, Type format,
                                           float scale) {
  const arch::Divider divide(scale);
  const auto scaled = [&](const Bits<T, N>& bits) {
    const auto values = convert<float>(widen<T>(bits));
    return generate<float, N>([&](int i) { return divide(values.at[i]); });
  };
  const Two<Pack<float, N>> both{scaled(x.first), scaled(x.second)};
  return visit_fp8(format, [&]<class E>(E /*fp8*/) { return narrow<E>(both); });
}

template <class T, int N>
ROPEWALK_FUNCTION Two<Bits<T, N>> decode(Fp8 /*stored*/, const Two<Bits<Fp8, N>>& bytes,
                                         Type format, float scale) {
  const auto x = visit_fp8(format, [&]<class E>(E /*fp8*/) { return widen<E>(bytes); });
  const auto factor = broadcast<N>(static_cast<Real<T>>(scale));
  return narrow<T>(
      Two<Reals<T, N>>{convert<Real<T>>(x.first) * factor, convert<Real<T>>(x.second) * factor});
}

template <class T, int N>
ROPEWALK_FUNCTION Two<Bits<Half, N>> encode(Half /*stored*/, const Two<Bits<T, N>>& x, Type format,
                                            float /*scale*/) {
  // A CPU's rounding to bfloat16 expects NaNs to be quiet, as arithmetic leaves them.
  const Two<Pack<float, N>> both{with_plain_nans(widen<T>(x.first)),
                                 with_plain_nans(widen<T>(x.second))};
  return format == Type::float16 ? narrow<float16>(both) : narrow<bfloat16>(both);
}

template <class T, int N>
ROPEWALK_FUNCTION Two<Bits<T, N>> decode(Half /*stored*/, const Two<Bits<Half, N>>& halves,
                                         Type format, float /*scale*/) {
  return narrow<T>(format == Type::float16 ? widen<float16>(halves) : widen<bfloat16>(halves));
}

/// A NaN as `value` is passed over.
ROPEWALK_FUNCTION float larger_magnitude(float so_far, float value) {
  if constexpr (ROPEWALK_ON_GPU) return fmaxf(so_far, fabsf(value));
  // A CPU has no such instruction, and its compiler can vectorise this.
  return std::fabs(value) > so_far ? std::fabs(value) : so_far;
}

template <class E, int N>
ROPEWALK_FUNCTION float largest_magnitude(const Pack<E, N>& x) {
  if constexpr (N == 1) {
    return larger_magnitude(0, static_cast<float>(x.at[0]));
  } else {
    const auto halves = Permute<E, N / 2>::split(x);
    return largest_magnitude(generate<float, N / 2>([&](int i) {
      return larger_magnitude(larger_magnitude(0, static_cast<float>(halves.first.at[i])),
                              static_cast<float>(halves.second.at[i]));
    }));
  }
}

/// The scale that takes a largest magnitude to e4m3's largest value, or the next power of two.
ROPEWALK_FUNCTION float fitting_scale(float largest, bool is_power_of_two) {
  const float scale = larger_magnitude(is_power_of_two ? 1e-4F : FLT_MIN, largest / 448);
  const std::uint32_t fraction = is_power_of_two ? 0x7fffff : 0;
  return bit_cast<float>((bit_cast<std::uint32_t>(scale) + fraction) & ~fraction);
}

}  // namespace ropewalk::detail
