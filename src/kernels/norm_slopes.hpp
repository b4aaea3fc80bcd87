#pragma once

#include "ropewalk/detail/steps/norm.hpp"
#include "ropewalk/detail/steps/rotate.hpp"

// The backward pass of y = r x gain + bias, where x is centred and r = 1 / sqrt(mean(x^2) +
// epsilon). With u = dy gain, the input's gradient is r (u - mean(u) - x r^2 mean(u x)). An RMS
// norm leaves out mean(u). Nothing is rounded between the steps.
namespace ropewalk::detail {

template <class E, int N>
ROPEWALK_FUNCTION Two<Pack<E, N>> rotate_reals(const Two<Pack<E, N>>& x,
                                               const Two<Pack<E, N>>& turn, bool interleaved) {
  using Order = Permute<E, N>;
  return interleaved ? Order::zip(rotate_partners(Order::unzip(x), turn))
                     : rotate_partners(x, turn);
}

/// What the gradient of each channel needs of all that are normalised with it.
template <class E>
struct NormSlopes {
  E factor;      ///< r
  E projection;  ///< r^2 mean(u x)
  E mean;        ///< mean(u), or 0

  template <int N>
  [[nodiscard]] ROPEWALK_FUNCTION Two<Pack<E, N>> of_input(const Two<Pack<E, N>>& x,
                                                           const Two<Pack<E, N>>& u) const {
    const auto slope = broadcast<N>(negated(projection));
    return {multiply_add(x.first, slope, centred(u.first, mean)) * broadcast<N>(factor),
            multiply_add(x.second, slope, centred(u.second, mean)) * broadcast<N>(factor)};
  }

  /// `sums`, plus this head's share of the weight's gradient.
  template <int N>
  [[nodiscard]] ROPEWALK_FUNCTION Two<Pack<E, N>> of_weight(const Two<Pack<E, N>>& x,
                                                            const Two<Pack<E, N>>& dy,
                                                            const Two<Pack<E, N>>& sums) const {
    return {multiply_add(x.first * broadcast<N>(factor), dy.first, sums.first),
            multiply_add(x.second * broadcast<N>(factor), dy.second, sums.second)};
  }
};

}  // namespace ropewalk::detail
