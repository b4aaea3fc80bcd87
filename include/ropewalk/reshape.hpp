#pragma once

#include <cstddef>
#include <cstdint>

#include "ropewalk/detail/entry_points.hpp"
#include "ropewalk/detail/view_adapter.hpp"

// Copy-free ways to [tokens, heads, head_size]. The results are unmanaged: they do not keep the
// original View's memory alive.
namespace ropewalk {
namespace detail {

template <class T, int Rank>
struct Pointers {
  using type = typename Pointers<T*, Rank - 1>::type;
};

template <class T>
struct Pointers<T, 0> {
  using type = T;
};

template <class View, int Rank>
using Reshaped =
    Kokkos::View<typename Pointers<typename View::value_type, Rank>::type, Kokkos::LayoutStride,
                 typename View::device_type, Kokkos::MemoryTraits<Kokkos::Unmanaged>>;

template <class View, int Rank>
Reshaped<View, Rank> view_of(const Array& array) {
  Kokkos::LayoutStride layout;
  for (int axis = 0; axis < Rank; ++axis) {
    layout.dimension[axis] = static_cast<std::size_t>(array.extent[axis]);
    layout.stride[axis] = static_cast<std::size_t>(array.stride[axis]);
  }
  return Reshaped<View, Rank>(static_cast<typename View::value_type*>(array.data), layout);
}

}  // namespace detail

/// [tokens, heads * head_size] as [tokens, heads, head_size].
template <class View>
auto split_heads(const View& flat, std::int64_t head_size) {
  static_assert(detail::kRankOf<View> == 2,
                "ropewalk: split_heads takes rank 2: [tokens, heads * head_size]");
  return detail::view_of<View, 3>(detail::split_heads(detail::describe(flat), head_size));
}

/// [batch, seq, ...] as [batch * seq, ...], for activations, positions and per-token angles.
/// Each sequence must follow the one before it at the token stride, as in LayoutRight.
template <class View>
auto merge_tokens(const View& batched) {
  static_assert(detail::kRankOf<View> >= 2 && detail::kRankOf<View> <= 4,
                "ropewalk: merge_tokens takes rank 2 to 4: [batch, seq, ...]");
  return detail::view_of<View, detail::kRankOf<View> - 1>(
      detail::merge_tokens(detail::describe(batched)));
}

template <class View>
struct Qkv {
  View q;
  View k;
  View v;
};

/// A packed projection, [tokens, (q_heads + 2 * kv_heads) * head_size], as its q, k and v.
template <class View>
auto split_qkv(const View& qkv, std::int64_t q_heads, std::int64_t kv_heads) {
  static_assert(detail::kRankOf<View> == 2, "ropewalk: split_qkv takes rank 2: [tokens, width]");
  const auto parts = detail::split_qkv(detail::describe(qkv), q_heads, kv_heads);
  return Qkv<detail::Reshaped<View, 3>>{detail::view_of<View, 3>(parts[0]),
                                        detail::view_of<View, 3>(parts[1]),
                                        detail::view_of<View, 3>(parts[2])};
}

}  // namespace ropewalk
