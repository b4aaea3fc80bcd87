#pragma once

#include <cstdint>
#include <type_traits>

#include "ropewalk/detail/arch/arch.hpp"

namespace ropewalk::detail {

/// An unmanaged View with LayoutStride and no extents. Unlike Kokkos's own, it can have 32-bit
/// strides and a contiguous last axis, so it is a quarter of the size as a kernel argument and
/// takes one instruction for each index. With T = void, the element type is not known yet.
template <class T, int Rank, class Int = std::int64_t, bool IsContiguous = false>
struct StridedView {
  static constexpr int kStrides = IsContiguous ? Rank - 1 : Rank;

  T* data = nullptr;
  Int byte_strides[kStrides > 0 ? kStrides : 1] = {};

  /// The same memory with other template arguments, which the caller knows to fit.
  template <class E, class OtherInt = Int, bool OtherIsContiguous = IsContiguous>
  [[nodiscard]] ROPEWALK_FUNCTION auto as() const {
    StridedView<E, Rank, OtherInt, OtherIsContiguous> view{reinterpret_cast<E*>(data)};
    ROPEWALK_UNROLL
    for (int axis = 0; axis < view.kStrides; ++axis) {
      view.byte_strides[axis] = static_cast<OtherInt>(byte_strides[axis]);
    }
    return view;
  }

  /// The elements from `index` on, along the first axis.
  [[nodiscard]] ROPEWALK_FUNCTION StridedView from(Int index) const {
    if constexpr (kStrides == 0) return {data + index};
    return displaced(index, byte_strides[0]);
  }

  /// Like Kokkos::subview(view, index, ALL, ...).
  ROPEWALK_FUNCTION auto operator[](Int index) const {
    StridedView<T, Rank - 1, Int, IsContiguous> part{from(index).data};
    ROPEWALK_UNROLL
    for (int axis = 1; axis < kStrides; ++axis) part.byte_strides[axis - 1] = byte_strides[axis];
    return part;
  }

  /// Moved along an axis that the View itself does not have.
  [[nodiscard]] ROPEWALK_FUNCTION StridedView displaced(Int index, Int byte_stride) const {
    auto* start = reinterpret_cast<std::conditional_t<std::is_const_v<T>, const char, char>*>(data);
    StridedView moved = *this;
    if constexpr (sizeof(Int) == 4) {
      moved.data = reinterpret_cast<T*>(arch::advance(start, index, byte_stride));
    } else if constexpr (ROPEWALK_ON_GPU != 0) {
      moved.data = reinterpret_cast<T*>(start + index * byte_stride);
    } else {
      // To save a branch, kernels also work out places in an absent array, whose address is null.
      const auto address = reinterpret_cast<std::uintptr_t>(start) + index * byte_stride;
      moved.data = reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
    }
    return moved;
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool has_contiguous_rows() const {
    if constexpr (IsContiguous) return true;
    return byte_strides[kStrides > 0 ? kStrides - 1 : 0] == sizeof(T);
  }
};

template <int N, class Row>
using BitsOf = Bits<std::remove_pointer_t<decltype(Row::data)>, N>;

/// The first N elements of a row, one access for each.
template <int N, class Row>
ROPEWALK_FUNCTION BitsOf<N, Row> load_elements(const Row& row) {
  Elements<BitsOf<1, Row>, N> elements{};
  repeat<N>([&](int i) { elements.at[i] = arch::load<BitsOf<1, Row>>(row.from(i).data, false); });
  return bit_cast<BitsOf<N, Row>>(elements);
}

template <int N, class Row>
ROPEWALK_FUNCTION void store_elements(const Row& row, const BitsOf<N, Row>& bits) {
  const auto elements = bit_cast<Elements<BitsOf<1, Row>, N>>(bits);
  repeat<N>([&](int i) { arch::store(row.from(i).data, elements.at[i], false); });
}

/// The first N elements of two rows of one View: in one access each, if they are side by side.
/// With `along_tokens`, whichever N elements follow each other in memory from a row's start.
template <int N, class Row>
ROPEWALK_FUNCTION Two<BitsOf<N, Row>> load_packs(const Row& first, const Row& second,
                                                 bool evict_first, bool along_tokens) {
  if (ROPEWALK_RARELY(N > 1 && !along_tokens && !first.has_contiguous_rows())) {
    return {load_elements<N>(first), load_elements<N>(second)};
  }
  return {arch::load<BitsOf<N, Row>>(first.data, evict_first),
          arch::load<BitsOf<N, Row>>(second.data, evict_first)};
}

template <int N, class Row>
ROPEWALK_FUNCTION void store_packs(const Row& first, const Row& second,
                                   const Two<BitsOf<N, Row>>& packs, bool evict_first,
                                   bool along_tokens) {
  if (ROPEWALK_RARELY(N > 1 && !along_tokens && !first.has_contiguous_rows())) {
    store_elements<N>(first, packs.first);
    store_elements<N>(second, packs.second);
  } else {
    arch::store(first.data, packs.first, evict_first);
    arch::store(second.data, packs.second, evict_first);
  }
}

/// The first N elements of a row that nobody writes, which must be side by side.
template <int N, class Row>
ROPEWALK_FUNCTION BitsOf<N, Row> load_read_only(const Row& row) {
  return arch::load_read_only<BitsOf<N, Row>>(row.data);
}

}  // namespace ropewalk::detail
