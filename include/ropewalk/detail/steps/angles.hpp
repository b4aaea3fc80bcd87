#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "ropewalk/detail/steps/rotate.hpp"

// Computed angles. A step is the fraction of a turn that one position adds, so its wrapping product
// with a position is the phase, exact and already reduced. 2^64 is a whole turn.
namespace ropewalk::detail {

/// A row has a step for each pair; its magnitude, as a double and then as a float; and each pair's
/// frequency in turns, as a double, since a fraction of a position needs the whole turns too.
inline constexpr std::int64_t kMagnitudeWords = 2;

ROPEWALK_FUNCTION std::int64_t words_for_pairs(std::int64_t pairs) {
  return 2 * pairs + kMagnitudeWords;
}
ROPEWALK_FUNCTION std::int64_t pairs_in_words(std::int64_t words) {
  return (words - kMagnitudeWords) / 2;
}

/// `end` is just after a row's last step.
template <class T>
ROPEWALK_FUNCTION Real<T> load_magnitude(const std::uint64_t* end) {
  return arch::load_read_only<Real<T>>(end + (std::is_same_v<T, double> ? 0 : 1));
}

/// The turn of the phases phase_of(0) to phase_of(N - 1).
template <class T, int N, class PhaseOf>
ROPEWALK_FUNCTION Turn<T, N> turn_of_phases(const PhaseOf& phase_of, Real<T> magnitude) {
  Turn<T, N> turn;
  if constexpr (std::is_same_v<T, double>) {
    const auto angle = generate<double, N>([&](int i) {
      return static_cast<double>(static_cast<std::int64_t>(phase_of(i))) * (kPi * 0x1p-63);
    });
    turn = {generate<double, N>([&](int i) { return std::cos(angle.at[i]); }),
            generate<double, N>([&](int i) { return std::sin(angle.at[i]); })};
  } else {
    turn = arch::cos_and_sin(generate<std::uint32_t, N>(
        [&](int i) { return static_cast<std::uint32_t>(phase_of(i) >> 32); }));
  }
  return {turn.first * broadcast<N>(magnitude), turn.second * broadcast<N>(magnitude)};
}

ROPEWALK_FUNCTION std::uint64_t phase_of_coordinate(double frequency, double coordinate) {
  const double turns = frequency * coordinate;
  return 2 *
         static_cast<std::uint64_t>(static_cast<std::int64_t>((turns - std::rint(turns)) * 0x1p63));
}

/// A shift's phase. The product wraps, so a negative distance needs no more than its sign.
ROPEWALK_FUNCTION std::uint64_t phase_of_distance(std::uint64_t step, std::int32_t distance) {
  return step * static_cast<std::uint64_t>(std::int64_t{distance});
}

}  // namespace ropewalk::detail
