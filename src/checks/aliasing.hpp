#pragma once

#include <cstdint>

#include "plan/types.hpp"

// Exact answers for strided arrays that are not empty, so that slices of one buffer are told apart.
// A layout too tangled to decide within some milliseconds counts as aliased.
namespace ropewalk::detail {

/// An array with its first and last byte.
struct Footprint {
  const Array* array;
  std::intptr_t first;
  std::intptr_t last;
  bool is_row_major;  ///< Each axis steps forward over all the later ones.
};

inline Footprint footprint_of(const Array& array) {
  const std::int64_t size = size_of(array.type);
  std::int64_t below = 0;
  std::int64_t above = 0;
  bool is_row_major = true;
  for (int axis = array.rank - 1; axis >= 0; --axis) {
    if (array.extent[axis] == 1) continue;
    is_row_major = is_row_major && array.stride[axis] > above;
    (array.stride[axis] < 0 ? below : above) += array.stride[axis] * (array.extent[axis] - 1);
  }
  const auto origin = reinterpret_cast<std::intptr_t>(array.data);
  return {&array, origin + below * size, origin + (above + 1) * size - 1, is_row_major};
}

bool share_a_byte(const Footprint& a, const Footprint& b);

/// Whether two elements of an array are at one address.
bool aliases_itself(const Array& array);

}  // namespace ropewalk::detail
