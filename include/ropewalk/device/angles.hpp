#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>

#include "ropewalk/axis_map.hpp"
#include "ropewalk/detail/device_support.hpp"
#include "ropewalk/detail/steps/angles.hpp"
#include "ropewalk/tables.hpp"

// The angles of one position, for device::rotate. They refer to their arguments' memory.
namespace ropewalk {
namespace detail {

template <class Cos, class Sin>
struct GivenTurn {
  Cos cos;
  Sin sin;
  ModelFacts model{};

  [[nodiscard]] KOKKOS_FUNCTION std::uint32_t pairs() const { return cos.extent(0); }

  template <class T>
  [[nodiscard]] KOKKOS_FUNCTION Turn<T, 1> of_pair(std::uint32_t pair) const {
    return {as_real<T, ElementOf<Cos>>(bits_at(cos, pair)),
            as_real<T, ElementOf<Sin>>(bits_at(sin, pair))};
  }
};

struct ComputedTurn {
  const std::uint64_t* steps;
  std::uint32_t pair_count;
  std::uint32_t position;
  ModelFacts model;

  [[nodiscard]] KOKKOS_FUNCTION std::uint32_t pairs() const { return pair_count; }

  template <class T>
  [[nodiscard]] KOKKOS_FUNCTION Turn<T, 1> of_pair(std::uint32_t pair) const {
    return turn_of_phases<T, 1>([&](int) { return steps[pair] * position; },
                                load_magnitude<T>(steps + pair_count));
  }
};

/// The base is that of the distance's magnitude.
struct ShiftTurn : ComputedTurn {
  std::int32_t distance;

  template <class T>
  [[nodiscard]] KOKKOS_FUNCTION Turn<T, 1> of_pair(std::uint32_t pair) const {
    return turn_of_phases<T, 1>([&](int) { return phase_of_distance(steps[pair], distance); }, 1);
  }
};

/// The base is that of the coordinate's magnitude.
struct GridTurn : ComputedTurn {
  double coordinate;

  template <class T>
  [[nodiscard]] KOKKOS_FUNCTION Turn<T, 1> of_pair(std::uint32_t pair) const {
    const auto frequency = bit_cast<double>(steps[pair_count + kMagnitudeWords + pair]);
    return turn_of_phases<T, 1>([&](int) { return phase_of_coordinate(frequency, coordinate); },
                                load_magnitude<T>(steps + pair_count));
  }
};

template <class Angles, int Axes>
struct TurnByAxis {
  const std::uint32_t* axis_bits;
  Elements<Angles, Axes> on_axis;
  ModelFacts model;

  [[nodiscard]] KOKKOS_FUNCTION std::uint32_t pairs() const { return on_axis.at[0].pairs(); }

  template <class T>
  [[nodiscard]] KOKKOS_FUNCTION Turn<T, 1> of_pair(std::uint32_t pair) const {
    const std::uint32_t axis = axis_bits[pair / 16] >> (pair % 16 * 2) & 3;
    Turn<T, 1> turn{};
    repeat<Axes>([&](std::uint32_t i) {
      if (i == axis) turn = on_axis.at[i].template of_pair<T>(pair);
    });
    return turn;
  }
};

template <class Angles>
struct InverseTurn {
  Angles forward;
  ModelFacts model;

  [[nodiscard]] KOKKOS_FUNCTION std::uint32_t pairs() const { return forward.pairs(); }

  template <class T>
  [[nodiscard]] KOKKOS_FUNCTION Turn<T, 1> of_pair(std::uint32_t pair) const {
    const auto [cos, sin] = forward.template of_pair<T>(pair);
    return {cos, -sin};
  }
};

}  // namespace detail

namespace device {

/// Angles that the caller has looked up: `cos` and `sin` are [rotary_dim / 2].
template <detail::IsView Cos, detail::IsView Sin>
KOKKOS_FUNCTION auto angles_from(const Cos& cos, const Sin& sin) {
  static_assert(detail::kIsHead<Cos> && detail::kIsHead<Sin>,
                "ropewalk: cos and sin must be floating-point Views of rank 1");
  detail::require(cos.extent(0) == sin.extent(0),
                  "ropewalk::device::angles_from: cos and sin differ in length");
  return detail::GivenTurn<Cos, Sin>{cos, sin};
}

/// From a table of [rows, rotary_dim], cosines then sines.
template <detail::IsView TableView>
KOKKOS_FUNCTION auto angles_at(const TableView& table, std::int64_t position) {
  static_assert(detail::kRankOf<TableView> == 2,
                "ropewalk: a table must have rank 2: [rows, rotary_dim]");
  using Range = Kokkos::pair<std::size_t, std::size_t>;
  const std::size_t pairs = table.extent(1) / 2;
  detail::require(table.extent(1) % 2 == 0,
                  "ropewalk::device::angles_at: the table has an odd number of columns");
  detail::require(static_cast<std::uint64_t>(position) < table.extent(0),
                  "ropewalk::device::angles_at: the position is outside the table");
  return angles_from(Kokkos::subview(table, position, Range(0, pairs)),
                     Kokkos::subview(table, position, Range(pairs, 2 * pairs)));
}

template <class T, class Space>
KOKKOS_FUNCTION auto angles_at(const Table<T, Space>& table, std::int64_t position) {
  auto angles = angles_at(static_cast<const detail::TableView<T, Space>&>(table), position);
  angles.model = detail::Access::description(table);
  return angles;
}

/// Computed, for positions 0 to 2^32 - 1, with the frequencies of the given adapter.
template <class Space>
KOKKOS_FUNCTION auto angles_at(const PhaseSteps<Space>& steps, std::int64_t position,
                               std::int64_t adapter = 0) {
  const auto& [rows, bounds, model] = detail::Access::description(steps);
  detail::require(position >> 32 == 0,
                  "ropewalk::device::angles_at: the position is not from 0 to 2^32 - 1");
  detail::require(static_cast<std::uint64_t>(adapter) < rows.extent(0),
                  "ropewalk::device::angles_at: the phase steps have no such adapter");
  detail::require(position < (bounds.extent(0) == 0 ? model.position_limit
                                                    : bounds(adapter + 1) - bounds(adapter)),
                  "ropewalk::device::angles_at: the frequencies do not hold so far; see seq_len");
  return detail::ComputedTurn{&rows(adapter, 0),
                              static_cast<std::uint32_t>(detail::pairs_in_words(rows.extent(1))),
                              static_cast<std::uint32_t>(position), model};
}

/// For a key that is rotated already, and moves by a signed distance. The magnitude is 1.
template <class Space>
KOKKOS_FUNCTION auto angles_of_shift(const PhaseSteps<Space>& steps, std::int64_t distance,
                                     std::int64_t adapter = 0) {
  detail::require(distance >= -INT32_MAX && distance <= INT32_MAX,
                  "ropewalk::device::angles_of_shift: the distance is 2^31 or more");
  return detail::ShiftTurn{angles_at(steps, distance < 0 ? -distance : distance, adapter),
                           static_cast<std::int32_t>(distance)};
}

/// Computed, for a grid's coordinate, which may be negative or fractional.
template <class Space>
KOKKOS_FUNCTION auto angles_on_grid(const PhaseSteps<Space>& steps, double coordinate,
                                    std::int64_t adapter = 0) {
  const double magnitude = coordinate < 0 ? -coordinate : coordinate;
  detail::require(magnitude <= 0x1p31,
                  "ropewalk::device::angles_on_grid: the coordinate is not within 2^31 of 0");
  return detail::GridTurn{
      angles_at(steps, static_cast<std::int64_t>(std::ceil(magnitude)), adapter), coordinate};
}

/// For M-RoPE and grids: each pair has the angles of its own axis. They refer to `map`.
template <class Angles, std::same_as<Angles>... Others>
KOKKOS_FUNCTION auto by_axis(const AxisMap& map, const Angles& first, const Others&... others) {
  constexpr int axes = 1 + sizeof...(Others);
  const auto& [bits, was_told_axes] = detail::Access::description(map);
  detail::require(map.axes() == axes || (!was_told_axes && axes == 3 && map.axes() < 3),
                  "ropewalk::device::by_axis: the map needs the angles of each of its axes");
  const auto pairs = static_cast<std::uint32_t>(map.pairs());
  detail::require(((first.pairs() == pairs) && ... && (others.pairs() == pairs)),
                  "ropewalk::device::by_axis: the map and the angles differ in their pairs");
  detail::TurnByAxis<Angles, axes> angles{bits, {{first, others...}}, first.model};
  angles.model.is_axial = false;
  return angles;
}

/// Angles that turn the other way.
template <class Angles>
KOKKOS_FUNCTION auto inverse(const Angles& angles) {
  return detail::InverseTurn<Angles>{angles, angles.model};
}

}  // namespace device
}  // namespace ropewalk
