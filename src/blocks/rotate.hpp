#pragma once

#include <cstdint>
#include <type_traits>

#include "blocks/position.hpp"
#include "blocks/unit.hpp"
#include "primitives/convert.hpp"
#include "primitives/math.hpp"
#include "primitives/memory.hpp"
#include "primitives/shuffle.hpp"

namespace ropewalk::detail {

/// The cosines, then the sines, of a unit's N pairs.
template <class T, int N>
using Turn = Two<Reals<T, N>>;

/// Finds the Turn of one unit of one token.
template <class T, int N, Features F>
struct AngleReader {
  const Rotation& rotation;
  const Position<F>& position;
  const Unit& unit;

  [[nodiscard]] ROPEWALK_FUNCTION Turn<T, N> turn() const {
    Turn<T, N> turn;
    if (takes<F, kComputed, kTables>(rotation.steps != nullptr)) {
      turn = compute();
    } else if constexpr (std::is_same_v<T, float>) {
      turn = look_up_both<float>();
    } else {
      turn = takes<F, kFloatTable, kNativeTable>(rotation.table_is_float32) ? look_up_both<float>()
                                                                            : look_up_both<T>();
    }
    if (has(F, kInverse) && rotation.inverse) turn.second = -turn.second;
    return turn;
  }

  /// Still as bits if they can only have the type T, since widening waits for the load.
  [[nodiscard]] ROPEWALK_FUNCTION auto fetch() const {
    if constexpr (has(F, kFloatTable | kComputed | kInverse) || std::is_same_v<T, float>) {
      return turn();
    } else {
      return Two<Bits<T, N>>{look_up<T>(rotation.cos), look_up<T>(rotation.sin)};
    }
  }

 private:
  static constexpr int kHalf = (N + 1) / 2;

  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t first_pair_near(int lane) const {
    return lane < kHalf ? unit.lower_pair : unit.upper_pair;
  }

  [[nodiscard]] ROPEWALK_FUNCTION std::int64_t position_of(int lane) const {
    if constexpr (has(F, kPerPair)) {
      const std::uint32_t pair = first_pair_near(lane) % AxisMap::kMaxPairs;
      const std::uint32_t bits =
          rotation.axis_bits[pair / 16] >> (pair % 16 * 2) >> (lane % kHalf * 2);
      const auto& on_axis = position.on_axis;
      const bool is_odd = (bits & 1) != 0;
      return (bits & 2) != 0 ? (is_odd ? on_axis[3] : on_axis[2])
                             : (is_odd ? on_axis[1] : on_axis[0]);
    } else {
      return position.on_axis[0];
    }
  }

  /// A value for each pair, from a dense row of them.
  template <class E>
  ROPEWALK_FUNCTION Elements<E, N> load_pairs(const void* row) const {
    const auto from = [&](std::uint32_t pair) { return static_cast<const E*>(row) + pair; };
    if constexpr (N == 1 || !has(F, kInterleaved)) {
      return load_shared<Elements<E, N>>(from(unit.lower_pair));
    } else {
      using Half = Elements<E, N / 2>;
      return bit_cast<Elements<E, N>>(Two<Half>{load_shared<Half>(from(unit.lower_pair)),
                                                load_shared<Half>(from(unit.upper_pair))});
    }
  }

  template <class E>
  [[nodiscard]] ROPEWALK_FUNCTION Bits<E, N> look_up(const AngleRows& rows) const {
    Elements<E, N> values;
    if (has(F, kPerPair) && (N == 1 || rotation.axes > 1 || !rotation.table_is_packable)) {
      ROPEWALK_UNROLL
      for (int lane = 0; lane < N; ++lane) {
        const std::int64_t pair = first_pair_near(lane) + lane % kHalf;
        values.at[lane] = load_shared<E>(step<F>(step<F>(rows.data, pair, rows.pair_stride),
                                                 position_of(lane), rows.row_stride));
      }
    } else {
      values = load_pairs<E>(step<F>(rows.data, position.on_axis[0], rows.row_stride));
    }
    return bit_cast<Bits<E, N>>(values);
  }

  template <class E>
  [[nodiscard]] ROPEWALK_FUNCTION Turn<T, N> look_up_both() const {
    return {convert<Real<T>>(widen<E>(look_up<E>(rotation.cos))),
            convert<Real<T>>(widen<E>(look_up<E>(rotation.sin)))};
  }

  /// A step is a fraction of a turn, so its wrapping product with the position is the phase,
  /// exact and already reduced.
  [[nodiscard]] ROPEWALK_FUNCTION Turn<T, N> compute() const {
    const std::int64_t set = has(F, kAdapters) ? position.adapter : 0;
    const std::uint64_t* row = rotation.steps + set * (rotation.pairs + kMagnitudeWords);
    const auto steps = load_pairs<std::uint64_t>(row);
    // Converting it here would make a GPU thread wait for this load before it starts any other.
    constexpr int word = std::is_same_v<T, double> ? 0 : 1;
    const auto magnitude = broadcast<N>(load_shared<Real<T>>(row + rotation.pairs + word));
    const auto [cos, sin] = cos_and_sin<Real<T>, N>(
        [&](int lane) { return steps.at[lane] * static_cast<std::uint32_t>(position_of(lane)); });
    return {cos * magnitude, sin * magnitude};
  }
};

template <class P>
ROPEWALK_FUNCTION Two<P> rotate_partners(const Two<P>& x, const Two<P>& turn) {
  const auto& [cos, sin] = turn;
  return {multiply_add(x.first, cos, -(x.second * sin)),
          multiply_add(x.second, cos, x.first * sin)};
}

template <class E, int N>
ROPEWALK_FUNCTION Two<Pack<E, N>> rotate(const Two<Pack<E, N>>& x, const Two<Pack<E, N>>& turn,
                                         bool interleaved) {
  using Lanes = Shuffle<E, N>;
  return interleaved ? Lanes::zip(rotate_partners(Lanes::unzip(x), turn))
                     : rotate_partners(x, turn);
}

}  // namespace ropewalk::detail
