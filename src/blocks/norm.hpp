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

/// The weights of a unit's channels.
template <class T, int N, Features F>
ROPEWALK_FUNCTION Two<Reals<T, N>> load_gains(const Norm& norm, const Unit& unit) {
  const auto one = broadcast<N>(Real<T>{1});
  if (norm.weight == nullptr) return {one, one};
  const char* first = step<F>(norm.weight, unit.first, norm.weight_stride);
  const char* second =
      unit.has_second ? step<F>(norm.weight, unit.second, norm.weight_stride) : first;
  Two<Reals<T, N>> gains;
  if (norm.weight_is_float32) {
    gains = {convert<Real<T>>(load_shared<Pack<float, N>>(first)),
             convert<Real<T>>(load_shared<Pack<float, N>>(second))};
  } else {
    gains = {widen<T>(load_shared<Bits<T, N>>(first)), widen<T>(load_shared<Bits<T, N>>(second))};
  }
  if (norm.unit_offset) gains = {gains.first + one, gains.second + one};
  return gains;
}

template <class E, int N>
ROPEWALK_FUNCTION Two<Pack<E, N>> normalise(const Two<Pack<E, N>>& x, E inverse_rms,
                                            const Two<Pack<E, N>>& gains) {
  const auto factor = broadcast<N>(inverse_rms);
  return {x.first * factor * gains.first, x.second * factor * gains.second};
}

}  // namespace ropewalk::detail
