#pragma once

#include <utility>

#include "primitives/pack.hpp"

// Moving values between the lanes of a pack, and between the threads that share a row.
namespace ropewalk::detail {

/// Lanes `From...` of a followed by b.
template <int... From, class E, int N>
ROPEWALK_FUNCTION Pack<E, sizeof...(From)> pick(const Pack<E, N>& a, const Pack<E, N>& b) {
#if !defined(__CUDACC__) && __has_builtin(__builtin_shufflevector)
  if constexpr (kIsVector<N> && kIsVector<sizeof...(From)>) {
    return {__builtin_shufflevector(a.lane, b.lane, From...)};
  }
#endif
  return bit_cast<Pack<E, sizeof...(From)>>(
      Elements<E, sizeof...(From)>{{(From < N ? a : b).lane[From % N]...}});
}

template <class E, int N, class Numbers = std::make_integer_sequence<int, N>>
struct Shuffle;

template <class E, int N, int... I>
struct Shuffle<E, N, std::integer_sequence<int, I...>> {
  using P = Pack<E, N>;

  ROPEWALK_FUNCTION static Pack<E, 2 * N> join(const P& low, const P& high) {
    return pick<I..., (N + I)...>(low, high);
  }

  ROPEWALK_FUNCTION static Two<P> split(const Pack<E, 2 * N>& whole) {
    return {pick<I...>(whole, whole), pick<(N + I)...>(whole, whole)};
  }

  /// The even lanes of both packs, and their odd lanes.
  ROPEWALK_FUNCTION static Two<P> unzip(const Two<P>& p) {
    return {pick<(2 * I)...>(p.first, p.second), pick<(2 * I + 1)...>(p.first, p.second)};
  }

  ROPEWALK_FUNCTION static Two<P> zip(const Two<P>& p) {
    return {pick<(I / 2 + I % 2 * N)...>(p.first, p.second),
            pick<((N + I) / 2 + (N + I) % 2 * N)...>(p.first, p.second)};
  }
};

/// Sums in one fixed order.
template <class E, int N>
ROPEWALK_FUNCTION E sum_of_lanes(const Pack<E, N>& pack) {
  if constexpr (N == 1) {
    return pack.lane[0];
  } else {
    const auto halves = Shuffle<E, N / 2>::split(pack);
    return sum_of_lanes(halves.first + halves.second);
  }
}

/// How many threads can reduce a row together.
#ifdef __CUDACC__
inline constexpr unsigned kMaxTeam = 32;
#else
inline constexpr unsigned kMaxTeam = 1;
#endif

/// For a condition on which all kMaxTeam threads around the caller agree. Told so, a compiler keeps
/// what follows from it once for them all, and not in each one's registers.
ROPEWALK_FUNCTION bool agreed(bool condition) {
#ifdef __CUDA_ARCH__
  return __any_sync(~0U, condition) != 0;
#else
  return condition;
#endif
}

/// Combines each of `values` over an aligned team of `size` threads, a power of two, and gives the
/// results to all. All kMaxTeam threads around the caller must get here together.
template <class E, int Count, class Combine>
ROPEWALK_FUNCTION Elements<E, Count> reduce_over_team(Elements<E, Count> values,
                                                      [[maybe_unused]] unsigned size,
                                                      [[maybe_unused]] const Combine& combine) {
#ifdef __CUDA_ARCH__
#pragma unroll 1
  for (unsigned distance = 1; distance < size; distance *= 2) {
#pragma unroll
    for (E& value : values.at) value = combine(value, __shfl_xor_sync(~0U, value, distance));
  }
#endif
  return values;
}

}  // namespace ropewalk::detail
