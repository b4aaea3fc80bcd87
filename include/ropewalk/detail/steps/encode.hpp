#pragma once

#include <cfloat>
#include <cmath>

#include "ropewalk/detail/array.hpp"
#include "ropewalk/detail/convert.hpp"
#include "ropewalk/detail/strided_view.hpp"

// To fp8 and back.
namespace ropewalk::detail {

/// Bytes of either format have this type until they are decoded.
using Fp8 = float8_e4m3;

struct Encoding {
  Type fp8 = Type::none;
  bool scale_per_slot = false;   ///< The write chooses the scale and stores it in the cache entry.
  StridedView<float, 3> scales;  ///< [pages, page_size, heads]; given ones vary by head at most.
};

template <class T, int N>
ROPEWALK_FUNCTION Two<Bits<Fp8, N>> quantise(const Two<Bits<T, N>>& x, Type format, float scale) {
  const arch::Divider divide(scale);
  const auto scaled = [&](const Bits<T, N>& bits) {
    const auto values = convert<float>(widen<T>(bits));
    return generate<float, N>([&](int i) { return divide(values.at[i]); });
  };
  const Two<Pack<float, N>> both{scaled(x.first), scaled(x.second)};
  return format == Type::float8_e4m3 ? narrow<float8_e4m3>(both) : narrow<float8_e5m2>(both);
}

template <class T, int N>
ROPEWALK_FUNCTION Two<Bits<T, N>> dequantise(const Two<Bits<Fp8, N>>& bytes, Type format,
                                             float scale) {
  const auto x =
      format == Type::float8_e4m3 ? widen<float8_e4m3>(bytes) : widen<float8_e5m2>(bytes);
  const auto factor = broadcast<N>(static_cast<Real<T>>(scale));
  return narrow<T>(
      Two<Reals<T, N>>{convert<Real<T>>(x.first) * factor, convert<Real<T>>(x.second) * factor});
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

/// The scale that takes a largest magnitude to e4m3's largest value.
ROPEWALK_FUNCTION float fitting_scale(float largest) {
  return larger_magnitude(FLT_MIN, largest / 448);
}

}  // namespace ropewalk::detail
