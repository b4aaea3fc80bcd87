#pragma once

#include <cstdint>

#include "plan/plan.hpp"
#include "ropewalk/detail/convert.hpp"

namespace ropewalk::detail {

/// A token's place on a grid, on each axis.
using Coordinates = Elements<double, AxisMap::kMaxAxes>;

/// The error of a coordinate's product with a frequency grows with it, to 10^-6 radians here.
inline constexpr std::int64_t kLargestCoordinate = std::int64_t{1} << 31;

template <class E>
ROPEWALK_FUNCTION E load_number(const void* address) {
  return bit_cast<E>(arch::load_read_only<Bits<E, 1>>(address));
}

ROPEWALK_FUNCTION double load_coordinate(Type type, const void* address) {
  switch (type) {
    case Type::float16: return load_number<float16>(address);
    case Type::bfloat16: return load_number<bfloat16>(address);
    case Type::float32: return load_number<float>(address);
    case Type::float64: return load_number<double>(address);
    case Type::int32: return load_number<std::int32_t>(address);
    default: return static_cast<double>(load_number<std::int64_t>(address));
  }
}

/// The frequencies hold for the positions below `limit`. A bad coordinate is found as 0.
ROPEWALK_FUNCTION Fault find_coordinates(const Grid& grid, std::int64_t token, std::int64_t limit,
                                         Coordinates& found) {
  const auto largest =
      static_cast<double>(limit <= kLargestCoordinate ? limit - 1 : kLargestCoordinate);
  const auto own = grid.gap.closed(grid.coordinates, token)[token];
  bool is_good = true;
  ROPEWALK_UNROLL
  for (int axis = 0; axis < AxisMap::kMaxAxes; ++axis) {
    const double value = axis < grid.axes ? load_coordinate(grid.type, own.from(axis).data) : 0;
    const bool is_in_range = value >= -largest && value <= largest;
    found.at[axis] = is_in_range ? value : 0;
    is_good = is_good && is_in_range;
  }
  return {is_good ? IndexKind::none : IndexKind::coordinate};
}

}  // namespace ropewalk::detail
