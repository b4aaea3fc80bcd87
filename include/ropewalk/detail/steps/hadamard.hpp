#pragma once

#include <cstdint>
#include <type_traits>

#include "ropewalk/detail/convert.hpp"

// The Hadamard transform, as stages of butterflies at the distances 1, 2, 4 and so on, and then one
// product. Whoever keeps to that order gets the same bits.
namespace ropewalk::detail {

/// 1 / sqrt(block), for a power of two.
template <class E>
ROPEWALK_FUNCTION E hadamard_scale(std::uint32_t block) {
  E scale = 1;
  for (; block >= 4; block /= 4) scale /= 2;
  return block == 2 ? scale * static_cast<E>(0.70710678118654752440) : scale;
}

/// Elements a and b that are `Distance` apart become a + b and a - b.
template <int Distance, class E, int N>
ROPEWALK_FUNCTION Pack<E, N> butterflies(const Pack<E, N>& x) {
  if constexpr (kIsVector<N>) {
    const auto signs = generate<E, N>([](int i) { return (i & Distance) != 0 ? E{-1} : E{1}; });
    return Permute<E, N>::template exchanged<Distance>(x) + x * signs;
  } else {
    return generate<E, N>([&](int i) {
      return (i & Distance) != 0 ? x.at[i ^ Distance] - x.at[i] : x.at[i ^ Distance] + x.at[i];
    });
  }
}

/// The stages at the distances from `First` on that are below both `End` and `end`.
template <int First, int End, class E, int N>
ROPEWALK_FUNCTION void take_stages([[maybe_unused]] Pack<E, N>& x,
                                   [[maybe_unused]] std::uint32_t end) {
  if constexpr (First < End) {
    if (end <= First) return;
    x = butterflies<First>(x);
    take_stages<2 * First, End>(x, end);
  }
}

/// The transform gathers a head's values too, which could take them beyond float16's range.
template <class T, int N>
ROPEWALK_FUNCTION Bits<T, N> round_transformed(const Reals<T, N>& sums, Real<T> scale) {
  if constexpr (std::is_same_v<T, float16>) {
    return narrow_saturating<T>(sums * broadcast<N>(scale));
  } else {
    return narrow<T>(sums * broadcast<N>(scale));
  }
}

/// One thread transforms a block of at most `Most` channels, or a pack if that has several blocks.
/// load(c) gives the N channels from c on, and store(c, bits) takes them.
template <class T, int N, std::uint32_t Most, class Load, class Store>
ROPEWALK_FUNCTION void transform_block(std::uint32_t block, Real<T> scale, const Load& load,
                                       const Store& store) {
  Reals<T, N> x[Most / N];
  const std::uint32_t packs = block < N ? 1 : block / N;
  for (std::uint32_t i = 0; i < packs; ++i) {
    x[i] = widen<T>(load(i * N));
    take_stages<1, N>(x[i], block);
  }
  for (std::uint32_t distance = 1; distance < packs; distance *= 2) {
    for (std::uint32_t pair = 0; pair < packs / 2; ++pair) {
      const std::uint32_t i = 2 * pair - (pair & (distance - 1));
      const auto sum = x[i] + x[i + distance];
      x[i + distance] = x[i] + -x[i + distance];
      x[i] = sum;
    }
  }
  for (std::uint32_t i = 0; i < packs; ++i) store(i * N, round_transformed<T, N>(x[i], scale));
}

}  // namespace ropewalk::detail
