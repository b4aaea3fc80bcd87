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
  float scale = 1;               ///< Applies if there are no `scales`.
  StridedView<float, 1> scales;  ///< [heads]
};

ROPEWALK_FUNCTION bool is_fp8_format(Type format) { return format < Type::float16; }

/// Of the fp8 types.
ROPEWALK_FUNCTION bool is_fnuz(Type format) { return format >= Type::float8_e4m3fnuz; }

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
  if (ROPEWALK_RARELY(is_fnuz(format))) {
    return format == Type::float8_e4m3fnuz ? visit(float8_e4m3fnuz{}) : visit(float8_e5m2fnuz{});
  }
  return format == Type::float8_e4m3 ? visit(float8_e4m3{}) : visit(float8_e5m2{});
}

template <class T, int N>
ROPEWALK_FUNCTION Two<Bits<Fp8, N>> encode(Fp8 /*stored*/, const Two<Bits<T, N>>& x, Type format,
                                           float scale) {
  // Only a scale in a GPU's memory can be 0, which must not saturate to plausible bytes.
  const arch::Divider divide(scale == 0 ? bit_cast<float>(std::uint32_t{kNanBits}) : scale);
  const auto scaled = [&](const Bits<T, N>& bits) {
    return divide(convert<float>(widen<T>(bits)));
  };
  const Two<Pack<float, N>> both{scaled(x.first), scaled(x.second)};
  return visit_fp8(format, [&]<class E>(E /*fp8*/) { return narrow<E>(both); });
}

/// elements * scale, where no finite element exceeds `largest_element`. Quantising may have rounded
/// a value up to beyond T's range, and that must not become an infinity.
template <class T, int N>
ROPEWALK_FUNCTION Bits<T, N> dequantised(const Pack<float, N>& elements, float largest_element,
                                         float scale) {
  auto products = convert<Real<T>>(elements) * broadcast<N>(static_cast<Real<T>>(scale));
  if constexpr (!std::is_same_v<T, double>) {
    // With a margin for int8's -128.
    if (ROPEWALK_RARELY(std::fabs(scale) * largest_element > 0.99F * kLargest<T>)) {
      products = generate<float, N>([&](int i) {
        return saturated<T>(products.at[i], is_finite(elements.at[i]) && is_finite(scale));
      });
    }
  }
  return narrow<T>(products);
}

template <class T, int N>
ROPEWALK_FUNCTION Two<Bits<T, N>> decode(Fp8 /*stored*/, const Two<Bits<Fp8, N>>& bytes,
                                         Type format, float scale) {
  const auto x = visit_fp8(format, [&]<class E>(E /*fp8*/) { return widen<E>(bytes); });
  const float largest = format == Type::float8_e4m3 ? 448 : 57344;
  return {dequantised<T>(x.first, largest, scale), dequantised<T>(x.second, largest, scale)};
}

template <class T, int N>
ROPEWALK_FUNCTION Two<Bits<Half, N>> encode(Half /*stored*/, const Two<Bits<T, N>>& x, Type format,
                                            float /*scale*/) {
  // A CPU's rounding to bfloat16 expects NaNs to be quiet, as arithmetic leaves them.
  const Two<Pack<float, N>> both{with_plain_nans(widen<T>(x.first)),
                                 with_plain_nans(widen<T>(x.second))};
  if (format == Type::float16)
    return {narrow_saturating<float16>(both.first), narrow_saturating<float16>(both.second)};
  return {narrow_saturating<bfloat16>(both.first), narrow_saturating<bfloat16>(both.second)};
}

template <class T, int N>
ROPEWALK_FUNCTION Two<Bits<T, N>> decode(Half /*stored*/, const Two<Bits<Half, N>>& halves,
                                         Type format, float /*scale*/) {
  return narrow<T>(format == Type::float16 ? widen<float16>(halves) : widen<bfloat16>(halves));
}

}  // namespace ropewalk::detail
