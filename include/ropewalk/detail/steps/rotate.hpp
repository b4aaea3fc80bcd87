#pragma once

#include "ropewalk/detail/convert.hpp"

namespace ropewalk::detail {

/// The cosines, then the sines, of N pairs of channels.
template <class T, int N>
using Turn = Two<Reals<T, N>>;

template <class P>
ROPEWALK_FUNCTION Two<P> rotate_partners(const Two<P>& x, const Two<P>& turn) {
  const auto& [cos, sin] = turn;
  return {multiply_add(x.first, cos, -(x.second * sin)),
          multiply_add(x.second, cos, x.first * sin)};
}

/// Turns N pairs. If they are half-split, the two packs are each other's partners. If they are
/// interleaved, partners are neighbours.
template <class T, int N>
ROPEWALK_FUNCTION Two<Bits<T, N>> rotate(const Two<Bits<T, N>>& x, const Turn<T, N>& turn,
                                         bool interleaved) {
  using Order = Permute<Real<T>, N>;
  if (interleaved) return narrow<T>(Order::zip(rotate_partners(Order::unzip(widen<T>(x)), turn)));
  return narrow<T>(rotate_partners(widen<T>(x), turn));
}

/// The same for several heads, with one test of the pairing.
template <class T, int N, int Heads>
ROPEWALK_FUNCTION auto rotate(Elements<Two<Bits<T, N>>, Heads> heads, const Turn<T, N>& turn,
                              bool interleaved) {
  if (interleaved) {
    repeat<Heads>([&](int i) { heads.at[i] = rotate<T, N>(heads.at[i], turn, true); });
  } else {
    repeat<Heads>([&](int i) { heads.at[i] = rotate<T, N>(heads.at[i], turn, false); });
  }
  return heads;
}

}  // namespace ropewalk::detail
