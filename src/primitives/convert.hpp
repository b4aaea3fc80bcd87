#pragma once

#include <cstdint>
#include <type_traits>

#include "primitives/pack.hpp"
#include "primitives/x86.hpp"
#include "ropewalk/scalars.hpp"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#endif

// Between stored bits and the type of the arithmetic. Every form rounds to nearest even.
namespace ropewalk::detail {

template <class T>
ROPEWALK_FUNCTION Real<T> widen_one(T element) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float16>) return __half2float(bit_cast<__half>(element));
  if constexpr (std::is_same_v<T, float8_e4m3>) return float(bit_cast<__nv_fp8_e4m3>(element));
  if constexpr (std::is_same_v<T, float8_e5m2>) return float(bit_cast<__nv_fp8_e5m2>(element));
#endif
  return element;
}

template <class T>
ROPEWALK_FUNCTION Bits<T, 2> narrow_two(Real<T> low, Real<T> high) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float16>) {
    return bit_cast<Bits<T, 2>>(__floats2half2_rn(low, high));
  } else if constexpr (std::is_same_v<T, bfloat16>) {
    return bit_cast<Bits<T, 2>>(__floats2bfloat162_rn(low, high));
  } else if constexpr (sizeof(T) == 1) {
    constexpr auto format = std::is_same_v<T, float8_e4m3> ? __NV_E4M3 : __NV_E5M2;
    return {{__nv_cvt_float2_to_fp8x2({low, high}, __NV_SATFINITE, format)}};
  }
#endif
  return bit_cast<Bits<T, 2>>(Elements<T, 2>{{T(low), T(high)}});
}

template <class T, class Word, int Words>
ROPEWALK_FUNCTION auto widen_from(T /*type*/, const Pack<Word, Words>& bits) {
  constexpr int n = sizeof(bits) / sizeof(T);
  if constexpr (std::is_floating_point_v<T>) {
    return bit_cast<Reals<T, n>>(bits);
  } else if constexpr (std::is_same_v<T, bfloat16> && n > 1) {
    return generate<float, n>([&](int i) {
      return bit_cast<float>(i % 2 == 0 ? bits.lane[i / 2] << 16 : bits.lane[i / 2] & 0xffff0000U);
    });
  } else {
    const auto elements = bit_cast<Elements<T, n>>(bits);
    return generate<float, n>([&](int i) { return widen_one(elements.at[i]); });
  }
}

template <class T, class E, int N>
ROPEWALK_FUNCTION Bits<T, N> narrow_to(T /*type*/, const Pack<E, N>& x) {
  if constexpr (std::is_floating_point_v<T>) {
    return bit_cast<Bits<T, N>>(x);
  } else if constexpr (N == 1) {
    return bit_cast<Bits<T, 1>>(bit_cast<Elements<T, 2>>(narrow_two<T>(x.lane[0], 0)).at[0]);
  } else if constexpr (kIsVector<N>) {
    // Whole words first: a compiler vectorises loops of one element size best.
    const auto codes = generate<std::uint32_t, N>(
        [&](int i) { return bit_cast<Bits<T, 1>>(T(x.lane[i])).lane[0]; });
    using Code = std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t>;
    return bit_cast<Bits<T, N>>(generate<Code, N>([&](int i) { return Code(codes.lane[i]); }));
  } else {
    Elements<Bits<T, 2>, N / 2> pairs;
    ROPEWALK_UNROLL
    for (int i = 0; i < N / 2; ++i) pairs.at[i] = narrow_two<T>(x.lane[2 * i], x.lane[2 * i + 1]);
    return bit_cast<Bits<T, N>>(pairs);
  }
}

template <class T, class E, int N>
ROPEWALK_FUNCTION Two<Bits<T, N>> narrow_to(T type, const Two<Pack<E, N>>& x) {
  return {narrow_to(type, x.first), narrow_to(type, x.second)};
}

/// Leaves a pack as it is if it holds reals already.
template <class T, class Word, int Words>
ROPEWALK_FUNCTION auto widen(const Pack<Word, Words>& bits) {
  if constexpr (std::is_floating_point_v<Word>) {
    return bits;
  } else {
    return widen_from(T{}, bits);
  }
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

/// Between float and double.
template <class To, class From, int N>
ROPEWALK_FUNCTION Pack<To, N> convert(const Pack<From, N>& x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else {
    return generate<To, N>([&](int i) { return static_cast<To>(x.lane[i]); });
  }
}

}  // namespace ropewalk::detail
