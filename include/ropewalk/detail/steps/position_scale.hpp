#pragma once

#include <cmath>
#include <cstdint>

#include "ropewalk/detail/convert.hpp"

namespace ropewalk::detail {

/// A checked PositionScale. An interval of 0 turns it off.
struct PositionFactor {
  double beta = 0;
  std::uint32_t interval = 0;
  std::uint32_t offset = 0;  ///< Less than the interval.

  ROPEWALK_FUNCTION explicit operator bool() const { return interval != 0; }

  template <class E>
  [[nodiscard]] ROPEWALK_FUNCTION E at(std::uint32_t position) const {
    const std::uint32_t whole = position / interval;
    const E passed = static_cast<E>(whole) + (position % interval >= interval - offset ? 1 : 0);
    return passed == 0 ? 1 : std::fma(static_cast<E>(beta), std::log(1 + passed), E{1});
  }
};

template <class T, int N>
ROPEWALK_FUNCTION Two<Bits<T, N>> multiplied(const Two<Bits<T, N>>& packs, Real<T> factor) {
  const auto x = widen<T>(packs);
  return narrow<T>(
      Two<Reals<T, N>>{x.first * broadcast<N>(factor), x.second * broadcast<N>(factor)});
}

}  // namespace ropewalk::detail
