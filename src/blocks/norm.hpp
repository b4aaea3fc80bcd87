#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "blocks/row_share.hpp"
#include "primitives/math.hpp"
#include "primitives/shuffle.hpp"

namespace ropewalk::detail {

template <class E, int N>
ROPEWALK_FUNCTION Pack<E, N> squares_of(const Two<Pack<E, N>>& x) {
  return multiply_add(x.second, x.second, x.first * x.first);
}

template <class E>
ROPEWALK_FUNCTION E inverse_rms(const Norm& norm, E sum_of_squares) {
  if constexpr (std::is_same_v<E, double>) {
    return inverse_square_root(std::fma(sum_of_squares, norm.inverse_width, norm.epsilon));
  } else {
    return inverse_square_root(
        std::fma(sum_of_squares, norm.float_inverse_width, norm.float_epsilon));
  }
}

/// The weights of a unit's channels; still as bits, if they can only have the type T.
template <class T, int N, Features F>
ROPEWALK_FUNCTION auto load_weights(const Norm& norm, const Unit& unit) {
  const auto load_both = [&]<class E>(E /*type*/) {
    const auto load = [&](std::uint32_t channel) {
      return load_shared<Bits<E, N>>(N == 1 ? step<F>(norm.weight, channel, norm.weight_stride)
                                            : norm.weight + channel * sizeof(E));
    };
    const auto ones = narrow<E>(broadcast<N>(Real<E>{1}));
    if (norm.weight == nullptr) return Two<Bits<E, N>>{ones, ones};
    return Two<Bits<E, N>>{load(unit.first), load(unit.has_second ? unit.second : unit.first)};
  };
  if constexpr (has(F, kFloatGains)) {
    if (!norm.weight_is_float32) return widen<T>(load_both(T{}));
    const auto floats = widen<float>(load_both(float{}));
    return Two<Reals<T, N>>{convert<Real<T>>(floats.first), convert<Real<T>>(floats.second)};
  } else {
    return load_both(T{});
  }
}

template <class T, int N, class Weights>
ROPEWALK_FUNCTION Two<Reals<T, N>> as_gains(const Norm& norm, const Two<Weights>& weights) {
  const auto gains = widen<T>(weights);
  if (!norm.unit_offset) return gains;
  const auto one = broadcast<N>(Real<T>{1});
  return {gains.first + one, gains.second + one};
}

template <class E, int N>
ROPEWALK_FUNCTION Two<Pack<E, N>> normalise(const Two<Pack<E, N>>& x, E inverse_rms,
                                            const Two<Pack<E, N>>& gains) {
  const auto factor = broadcast<N>(inverse_rms);
  return {x.first * factor * gains.first, x.second * factor * gains.second};
}

}  // namespace ropewalk::detail
