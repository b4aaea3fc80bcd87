#pragma once

#include <cstdint>
#include <type_traits>

#include "ropewalk/detail/portability.hpp"

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define ROPEWALK_UNROLL _Pragma("unroll")
#else
#define ROPEWALK_UNROLL
#endif

namespace ropewalk::detail {

/// On a CPU a pack is one vector register; on a GPU it is N registers of one thread.
#if defined(__CUDACC__) || defined(__HIPCC__) || defined(SYCL_LANGUAGE_VERSION)
template <int N>
inline constexpr bool kIsVector = false;

template <class E, int N>
struct Lanes {
  using type = E[N];
};
#else
template <int N>
inline constexpr bool kIsVector = N > 1;

template <class E, int N>
struct Lanes {
  using type __attribute__((vector_size(N * sizeof(E)))) = E;
};

template <class E>
struct Lanes<E, 1> {
  using type = E[1];
};
#endif

/// N neighbouring channels.
template <class E, int N>
struct Pack {
  typename Lanes<E, N>::type lane;
};

/// The type that arithmetic on T is done in.
template <class T>
using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class T, int N>
using Reals = Pack<Real<T>, N>;

/// The bits of N elements of T, kept in whole words so that two-byte elements share registers.
template <class T, int N, int Bytes = N* static_cast<int>(sizeof(T))>
using Bits = std::conditional_t<
    (Bytes >= 4), Pack<std::uint32_t, (Bytes + 3) / 4>,
    std::conditional_t<Bytes == 2, Pack<std::uint16_t, 1>, Pack<std::uint8_t, 1>>>;

/// Bits, seen element by element.
template <class T, int N>
struct Elements {
  T at[N];
};

/// step(0), step(1), ..., unrolled.
template <int Count, class Step>
ROPEWALK_FUNCTION void repeat(const Step& step) {
  if constexpr (Count > 1) repeat<Count - 1>(step);
  step(Count - 1);
}

/// The pack whose lane i is value_of(i).
template <class E, int N, class ValueOf>
ROPEWALK_FUNCTION Pack<E, N> generate(const ValueOf& value_of) {
  Elements<E, N> values;
  ROPEWALK_UNROLL
  for (int i = 0; i < N; ++i) values.at[i] = value_of(i);
  return bit_cast<Pack<E, N>>(values);
}

template <int N, class E>
ROPEWALK_FUNCTION Pack<E, N> broadcast(E value) {
  if constexpr (kIsVector<N>) {
    return {value - decltype(Pack<E, N>::lane){}};
  } else {
    return generate<E, N>([=](int) { return value; });
  }
}

template <class E, int N>
ROPEWALK_FUNCTION Pack<E, N> operator*(const Pack<E, N>& a, const Pack<E, N>& b) {
  if constexpr (kIsVector<N>) {
    return {a.lane * b.lane};
  } else {
    return generate<E, N>([&](int i) { return a.lane[i] * b.lane[i]; });
  }
}

template <class E, int N>
ROPEWALK_FUNCTION Pack<E, N> operator+(const Pack<E, N>& a, const Pack<E, N>& b) {
  if constexpr (kIsVector<N>) {
    return {a.lane + b.lane};
  } else {
    return generate<E, N>([&](int i) { return a.lane[i] + b.lane[i]; });
  }
}

template <class E, int N>
ROPEWALK_FUNCTION Pack<E, N> operator-(const Pack<E, N>& a) {
  if constexpr (kIsVector<N>) {
    return {-a.lane};
  } else {
    return generate<E, N>([&](int i) { return -a.lane[i]; });
  }
}

/// The two packs that one step works on.
template <class P>
struct Two {
  P first;
  P second;
};

}  // namespace ropewalk::detail
