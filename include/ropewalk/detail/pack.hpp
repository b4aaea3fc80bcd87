#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "ropewalk/detail/arch/compiler.hpp"

// A pack is N neighbouring channels: one vector register of a CPU, or N registers of a GPU thread.
namespace ropewalk::detail {

template <int N>
inline constexpr bool kIsVector = ROPEWALK_HAS_VECTOR_TYPES&& N > 1;

template <class E, int N, bool = kIsVector<N>>
struct Pack {
  E at[N];
};

#if ROPEWALK_HAS_VECTOR_TYPES
template <class E, int N>
struct Pack<E, N, true> {
  using Vector __attribute__((vector_size(N * sizeof(E)))) = E;
  Vector at;
};
#endif

/// An array that device code can copy and index.
template <class T, int N>
struct Elements {
  T at[N];
};

template <class P>
struct Two {
  P first;
  P second;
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

/// step(0), step(1), ..., unrolled.
template <int Count, class Step>
ROPEWALK_FUNCTION void repeat(const Step& step) {
  if constexpr (Count > 1) repeat<Count - 1>(step);
  step(Count - 1);
}

/// The pack whose element i is value_of(i).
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
    return {value - decltype(Pack<E, N>::at){}};
  } else {
    return generate<E, N>([=](int) { return value; });
  }
}

template <class E, int N>
ROPEWALK_FUNCTION Pack<E, N> operator*(const Pack<E, N>& a, const Pack<E, N>& b) {
  if constexpr (kIsVector<N>) {
    return {a.at * b.at};
  } else {
    return generate<E, N>([&](int i) { return a.at[i] * b.at[i]; });
  }
}

template <class E, int N>
ROPEWALK_FUNCTION Pack<E, N> operator+(const Pack<E, N>& a, const Pack<E, N>& b) {
  if constexpr (kIsVector<N>) {
    return {a.at + b.at};
  } else {
    return generate<E, N>([&](int i) { return a.at[i] + b.at[i]; });
  }
}

template <class E, int N>
ROPEWALK_FUNCTION Pack<E, N> operator-(const Pack<E, N>& a) {
  if constexpr (kIsVector<N>) {
    return {-a.at};
  } else {
    return generate<E, N>([&](int i) { return negated(a.at[i]); });
  }
}

template <class E, int N>
ROPEWALK_FUNCTION Pack<E, N> operator&(const Pack<E, N>& a, const Pack<E, N>& b) {
  if constexpr (kIsVector<N>) {
    return {a.at & b.at};
  } else {
    return generate<E, N>([&](int i) { return a.at[i] & b.at[i]; });
  }
}

// With a NaN, these give b.

template <class E, int N>
ROPEWALK_FUNCTION Pack<E, N> smaller(const Pack<E, N>& a, const Pack<E, N>& b) {
  if constexpr (kIsVector<N>) {
    return {a.at < b.at ? a.at : b.at};
  } else {
    return generate<E, N>([&](int i) { return a.at[i] < b.at[i] ? a.at[i] : b.at[i]; });
  }
}

template <class E, int N>
ROPEWALK_FUNCTION Pack<E, N> larger(const Pack<E, N>& a, const Pack<E, N>& b) {
  if constexpr (kIsVector<N>) {
    return {a.at > b.at ? a.at : b.at};
  } else {
    return generate<E, N>([&](int i) { return a.at[i] > b.at[i] ? a.at[i] : b.at[i]; });
  }
}

/// a * b + c with one rounding. No other product is ever added to anything, so no compiler can
/// change a result by fusing.
template <class E, int N>
ROPEWALK_FUNCTION Pack<E, N> multiply_add(const Pack<E, N>& a, const Pack<E, N>& b,
                                          const Pack<E, N>& c) {
  return generate<E, N>([&](int i) { return std::fma(a.at[i], b.at[i], c.at[i]); });
}

/// Elements `From...` of a followed by b.
template <int... From, class E, int N>
ROPEWALK_FUNCTION Pack<E, sizeof...(From)> pick(const Pack<E, N>& a, const Pack<E, N>& b) {
#if ROPEWALK_HAS_VECTOR_TYPES && __has_builtin(__builtin_shufflevector)
  if constexpr (kIsVector<N> && kIsVector<sizeof...(From)>) {
    return {__builtin_shufflevector(a.at, b.at, From...)};
  }
#endif
  return bit_cast<Pack<E, sizeof...(From)>>(
      Elements<E, sizeof...(From)>{{(From < N ? a : b).at[From % N]...}});
}

template <class E, int N, class Numbers = std::make_integer_sequence<int, N>>
struct Permute;

template <class E, int N, int... I>
struct Permute<E, N, std::integer_sequence<int, I...>> {
  using P = Pack<E, N>;

  ROPEWALK_FUNCTION static Two<P> split(const Pack<E, 2 * N>& whole) {
    return {pick<I...>(whole, whole), pick<(N + I)...>(whole, whole)};
  }

  /// The even runs of `Run` elements of both packs, and their odd runs.
  template <int Run = 1>
  ROPEWALK_FUNCTION static Two<P> unzip(const Two<P>& p) {
    return {pick<(2 * I - I % Run)...>(p.first, p.second),
            pick<(2 * I - I % Run + Run)...>(p.first, p.second)};
  }

  /// Each element changes places with the one that is `Distance` away, a power of two.
  template <int Distance>
  ROPEWALK_FUNCTION static P exchanged(const P& p) {
    return pick<(I ^ Distance)...>(p, p);
  }

  ROPEWALK_FUNCTION static Two<P> zip(const Two<P>& p) {
    return {pick<(I / 2 + I % 2 * N)...>(p.first, p.second),
            pick<((N + I) / 2 + (N + I) % 2 * N)...>(p.first, p.second)};
  }
};

}  // namespace ropewalk::detail
