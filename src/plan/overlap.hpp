#pragma once

#include <cstdint>

#include "ropewalk/detail/array.hpp"

// Exact answers for strided arrays that are not empty, so that slices of one buffer are told apart.
// A layout too tangled to decide within some milliseconds counts as overlapping.
namespace ropewalk::detail {

/// The first and the last byte of an array.
struct Span {
  std::intptr_t first;
  std::intptr_t last;
};

Span span_of(const Array& array);

bool share_a_byte(const Array& a, const Array& b);

/// Whether two elements of an array are at one address.
bool overlaps_itself(const Array& array);

}  // namespace ropewalk::detail
