#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/unit.hpp"
#include "kernels/variant.hpp"
#include "ropewalk/detail/steps/angles.hpp"

// From a position to the turn of one unit. Each class has fetch(), which starts the loads, and
// turn(), which waits for them.
namespace ropewalk::detail {

/// An E for each pair of a unit, from a contiguous row of them.
template <int N, class E>
ROPEWALK_FUNCTION Bits<E, N> load_pairs(const E* row, const Unit& unit) {
  using HalfPack = Bits<E, (N + 1) / 2>;
  const auto lower = arch::load_read_only<HalfPack>(row + unit.lower_pair);
  if constexpr (N == 1) {
    return lower;
  } else {
    return bit_cast<Bits<E, N>>(
        Two<HalfPack>{lower, arch::load_read_only<HalfPack>(row + unit.upper_pair)});
  }
}

/// position_of(i) is the position that turns pair i.
template <class T, int N, class PositionOf>
ROPEWALK_FUNCTION Turn<T, N> compute_turn(const std::uint64_t* row, std::uint32_t pairs,
                                          const Unit& unit, const PositionOf& position_of) {
  const auto steps = bit_cast<Elements<std::uint64_t, N>>(load_pairs<N>(row, unit));
  return turn_of_phases<T, N>(
      [&](int i) { return steps.at[i] * static_cast<std::uint32_t>(position_of(i)); },
      load_magnitude<T>(row + pairs));
}

template <class T, int N>
struct NoAngles {
  using Fetched = Absent;
  static constexpr bool interleaved = false;

  ROPEWALK_FUNCTION explicit NoAngles(const Rotation& /*rotation*/) {}

  template <class Position>
  ROPEWALK_FUNCTION static Fetched fetch(const Position& /*position*/, const Unit& /*unit*/) {
    return {};
  }
  ROPEWALK_FUNCTION static Turn<T, N> turn(Fetched /*nothing*/) { return {}; }
};

/// The variants for batches also serve their backward pass, so they can turn either way.
template <class Turn, class Flag>
ROPEWALK_FUNCTION Turn inverted_if([[maybe_unused]] Flag inverse, Turn turn) {
  if constexpr (std::is_same_v<Flag, bool>) {
    if (inverse) turn.second = -turn.second;
  }
  return turn;
}

/// A table of E, whose cosines and sines have the same stride and gap.
template <class T, int N, class E, bool TakesBatches>
struct TableAngles {
  using Fetched = Two<Bits<E, N>>;

  const E* cos;
  const E* sin;
  std::uint32_t row_stride;
  bool interleaved;
  Maybe<TakesBatches, bool> inverse;
  Maybe<TakesBatches, SequenceGap> gap;

  explicit TableAngles(const Rotation& rotation)
      : cos(static_cast<const E*>(rotation.cos.data)),
        sin(static_cast<const E*>(rotation.sin.data)),
        row_stride(static_cast<std::uint32_t>(rotation.cos.byte_strides[0])),
        interleaved(rotation.interleaved),
        inverse(maybe<TakesBatches>(rotation.inverse)),
        gap(maybe<TakesBatches>(rotation.cos_gap)) {}

  template <class Position>
  [[nodiscard]] ROPEWALK_FUNCTION Fetched fetch(const Position& position, const Unit& unit) const {
    using Table = StridedView<const E, 2, std::uint32_t, true>;
    const std::uint32_t row = position.on_axis[0];
    return {load_pairs<N>(for_token(Table{cos, {row_stride}}, gap, row)[row].data, unit),
            load_pairs<N>(for_token(Table{sin, {row_stride}}, gap, row)[row].data, unit)};
  }

  [[nodiscard]] ROPEWALK_FUNCTION Turn<T, N> turn(const Fetched& bits) const {
    return inverted_if(inverse, widen<E>(bits));
  }
};

template <class T, int N, bool TakesBatches>
struct ComputedAngles {
  using Fetched = Turn<T, N>;

  const std::uint64_t* steps;
  std::uint32_t pairs;
  bool interleaved;
  Maybe<TakesBatches, bool> inverse;

  explicit ComputedAngles(const Rotation& rotation)
      : steps(rotation.steps),
        pairs(rotation.pairs),
        interleaved(rotation.interleaved),
        inverse(maybe<TakesBatches>(rotation.inverse)) {}

  template <class Position>
  [[nodiscard]] ROPEWALK_FUNCTION Fetched fetch(const Position& position, const Unit& unit) const {
    return compute_turn<T, N>(steps, pairs, unit, [&](int) { return position.on_axis[0]; });
  }

  [[nodiscard]] ROPEWALK_FUNCTION Turn<T, N> turn(const Fetched& computed) const {
    return inverted_if(inverse, computed);
  }
};

/// Computed, for a signed distance and with a magnitude of 1.
template <class T, int N>
struct ShiftAngles {
  using Fetched = Turn<T, N>;

  const std::uint64_t* steps;
  std::uint32_t pairs;
  bool interleaved;
  bool inverse;

  ROPEWALK_FUNCTION explicit ShiftAngles(const Rotation& rotation)
      : steps(rotation.steps),
        pairs(rotation.pairs),
        interleaved(rotation.interleaved),
        inverse(rotation.inverse) {}

  template <class Position>
  [[nodiscard]] ROPEWALK_FUNCTION Fetched fetch(const Position& position, const Unit& unit) const {
    const auto own = bit_cast<Elements<std::uint64_t, N>>(
        load_pairs<N>(steps + position.adapter * words_for_pairs(pairs), unit));
    const auto distance = static_cast<std::int32_t>(position.on_axis[0]);
    return turn_of_phases<T, N>(
        [&](int i) { return phase_of_distance(own.at[i], inverse ? -distance : distance); }, 1);
  }

  [[nodiscard]] ROPEWALK_FUNCTION Turn<T, N> turn(const Fetched& computed) const {
    return computed;
  }
};

/// Also several axes, adapters, tables of any type and strides, and the inverse; and a grid if it
/// `TakesBatches`.
template <class T, int N, class Int, bool TakesBatches = true>
struct AnyAngles {
  using Fetched = RawReals<T, N>;

  std::uint32_t axis_bits[AxisMap::kMaxPairs / 16];
  StridedView<const void, 2, Int> cos;
  StridedView<const void, 2, Int> sin;
  const std::uint64_t* steps;
  std::uint32_t pairs;
  bool interleaved;
  bool inverse;
  Type type;
  bool by_pair;  ///< Neighbouring pairs may not be neighbours in memory, or share a position.
  Maybe<TakesBatches, bool> is_grid;
  Maybe<TakesBatches, SequenceGap> cos_gap;
  Maybe<TakesBatches, SequenceGap> sin_gap;

  ROPEWALK_FUNCTION explicit AnyAngles(const Rotation& rotation)
      : cos(rotation.cos.as<const void, Int>()),
        sin(rotation.sin.as<const void, Int>()),
        steps(rotation.steps),
        pairs(rotation.pairs),
        interleaved(rotation.interleaved),
        inverse(rotation.inverse),
        type(steps != nullptr && sizeof(T) == 8 ? Type::float64 : rotation.table_type),
        by_pair(rotation.axes > 1 || !rotation.table_is_packable),
        is_grid(maybe<TakesBatches>(static_cast<bool>(rotation.grid))),
        cos_gap(maybe<TakesBatches>(rotation.cos_gap)),
        sin_gap(maybe<TakesBatches>(rotation.sin_gap)) {
    memcpy(axis_bits, rotation.axis_bits, sizeof(axis_bits));
  }

  template <class Position>
  [[nodiscard]] ROPEWALK_FUNCTION Fetched fetch(const Position& position, const Unit& unit) const {
    Fetched angles;
    if constexpr (TakesBatches) {
      if (is_grid) {
        angles.keep(turn_on_grid(position, unit));
        return angles;
      }
    }
    if (N > 1 && !by_pair && steps == nullptr) {
      look_up(angles, position.on_axis[0], [&](const auto& table) {
        return load_pairs<N>(table[position.on_axis[0]].data, unit);
      });
      return angles;
    }
    Elements<Int, N> rows;
    repeat<N>([&](int i) { rows.at[i] = position.on_axis[0]; });
    if (by_pair) rows = by_axis(position.on_axis, unit);
    if (steps != nullptr) {
      angles.keep(compute_turn<T, N>(steps + position.adapter * words_for_pairs(pairs), pairs, unit,
                                     [&](int i) { return rows.at[i]; }));
      return angles;
    }
    look_up(angles, position.on_axis[0], [&]<class Table>(const Table& table) ROPEWALK_INLINED {
      // Not an array of packs, on which GCC 12 for Arm crashes.
      using E = std::remove_cvref_t<decltype(*table.data)>;
      Elements<E, N> values;
      repeat<N>([&](int i) {
        values.at[i] =
            bit_cast<E>(load_read_only<1>(table[rows.at[i]].from(existing_pair(unit, i))));
      });
      return bit_cast<Bits<E, N>>(values);
    });
    return angles;
  }

  [[nodiscard]] ROPEWALK_FUNCTION Turn<T, N> turn(const Fetched& angles) const {
    return inverted_if(inverse, widened(angles));
  }

 private:
  static constexpr int kHalf = (N + 1) / 2;

  ROPEWALK_FUNCTION static std::uint32_t pair_of(const Unit& unit, int i) {
    return (i < kHalf ? unit.lower_pair : unit.upper_pair) + i % kHalf;
  }

  /// A team's last unit of pairs may reach past them. The steps have other words there, and a table
  /// is then read by pair.
  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t existing_pair(const Unit& unit, int i) const {
    return N == 4 ? smaller(pair_of(unit, i), pairs - 1) : pair_of(unit, i);
  }

  template <class Position>
  ROPEWALK_FUNCTION Turn<T, N> turn_on_grid(const Position& position, const Unit& unit) const {
    const std::uint64_t* end = steps + position.adapter * words_for_pairs(pairs) + pairs;
    const auto frequencies = generate<double, N>([&](int i) {
      return arch::load_read_only<double>(end + kMagnitudeWords + existing_pair(unit, i));
    });
    const auto coordinates = by_axis(position.coordinates.at, unit);
    return turn_of_phases<T, N>(
        [&](int i) { return phase_of_coordinate(frequencies.at[i], coordinates.at[i]); },
        load_magnitude<T>(end));
  }

  template <class Read>
  ROPEWALK_FUNCTION void look_up(Fetched& angles, Int row, const Read& read) const {
    const auto keep = [&]<class E>(E /*of the same size*/) ROPEWALK_INLINED {
      angles.keep(Two<Bits<E, N>>{read(for_token(cos, cos_gap, row).template as<const E>()),
                                  read(for_token(sin, sin_gap, row).template as<const E>())});
    };
    if (type == Type::float32) return keep(float{});
    if (sizeof(T) == 8 && type == Type::float64) return keep(Real<T>{});
    keep(float16{});
  }

  [[nodiscard]] ROPEWALK_FUNCTION Turn<T, N> widened(const Fetched& angles) const {
    if (type == Type::float32) return angles.template as<float>();
    if (sizeof(T) == 8 && type == Type::float64) return angles.template as<Real<T>>();
    return type == Type::float16 ? angles.template as<float16>() : angles.template as<bfloat16>();
  }

  /// For each pair of the unit, the value on its own axis.
  template <class E>
  ROPEWALK_FUNCTION Elements<E, N> by_axis(const E (&on_axis)[AxisMap::kMaxAxes],
                                           const Unit& unit) const {
    Elements<E, N> values;
    repeat<N>([&](int i) {
      const std::uint32_t pair = pair_of(unit, i / kHalf * kHalf) % AxisMap::kMaxPairs;
      const std::uint32_t bits = axis_bits[pair / 16] >> (pair % 16 * 2) >> (i % kHalf * 2);
      const bool is_odd = (bits & 1) != 0;
      values.at[i] =
          (bits & 2) != 0 ? (is_odd ? on_axis[3] : on_axis[2]) : (is_odd ? on_axis[1] : on_axis[0]);
    });
    return values;
  }
};

template <class V, int N = V::kPack, class T = typename V::Element, bool B = V::kTakesBatches>
using AnglesFor =
    ForAxis<V::kAngles, NoAngles<T, N>, TableAngles<T, N, float, B>, TableAngles<T, N, T, B>,
            ComputedAngles<T, N, B>, AnyAngles<T, N, typename V::Int, B>, ShiftAngles<T, N>>;

}  // namespace ropewalk::detail
