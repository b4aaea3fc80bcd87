#pragma once

#include <algorithm>
#include <cstdint>

#include "plan/types.hpp"
#include "ropewalk/detail/strided_view.hpp"

namespace ropewalk::detail {

/// 0 along an axis of one element, whose stride means nothing and would only spoil the alignment.
inline std::int64_t byte_stride(const Array& array, int axis) {
  return array.extent[axis] > 1 ? array.stride[axis] * size_of(array.type) : 0;
}

/// The array's last `Rank` axes, of which it may lack the first.
template <class T, int Rank>
StridedView<T, Rank> strided_view_of(const Array& array) {
  StridedView<T, Rank> view{static_cast<T*>(array.data)};
  for (int back = 1; back <= std::min(Rank, array.rank); ++back) {
    view.byte_strides[Rank - back] = byte_stride(array, array.rank - back);
  }
  return view;
}

inline bool is_empty(const Array& array) {
  for (int axis = 0; axis < array.rank; ++axis) {
    if (array.extent[axis] == 0) return true;
  }
  return false;
}

/// `count` elements along one axis, from `first`.
inline Array slice(Array array, int axis, std::int64_t first, std::int64_t count) {
  if (!is_empty(array) && count > 0) {
    array.data = static_cast<char*>(array.data) + first * byte_stride(array, axis);
  }
  array.extent[axis] = count;
  return array;
}

/// The same elements at the same places.
inline bool is_same(const Array& a, const Array& b) {
  if (a.data != b.data || a.type != b.type || a.rank != b.rank) return false;
  for (int axis = 0; axis < a.rank; ++axis) {
    if (a.extent[axis] != b.extent[axis] || byte_stride(a, axis) != byte_stride(b, axis))
      return false;
  }
  return true;
}

}  // namespace ropewalk::detail
