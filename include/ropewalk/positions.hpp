#pragma once

#include "ropewalk/axis_map.hpp"
#include "ropewalk/detail/reference.hpp"
#include "ropewalk/detail/view_adapter.hpp"

// Where an angle source finds each token's position. The usual way is a plain View of [tokens]
// integers; these are the others.
namespace ropewalk {

template <class Space>
class Positions : public detail::opaque::Reference<detail::PositionSource, Space> {};

/// Token t of sequence b, where cu_seqlens[b] <= t < cu_seqlens[b + 1], has the position
/// starts[b] + t - cu_seqlens[b]. Tokens after the last sequence are padding, at position 0.
template <class CuSeqlens, class Starts>
auto ragged_positions(const CuSeqlens& cu_seqlens, const Starts& starts) {
  detail::PositionSource source;
  source.cu_seqlens = detail::describe_indices<1>(cu_seqlens);
  source.starts = detail::describe_indices<1>(starts);
  return detail::make_reference<Positions<detail::CommonSpace<CuSeqlens, Starts>>>(
      source, cu_seqlens, starts);
}

/// M-RoPE: `ids` is [axes, tokens], and each pair turns by the position on its own axis.
template <class Ids>
auto multi_axis_positions(const Ids& ids, const AxisMap& axis_map) {
  detail::PositionSource source;
  source.ids = detail::describe_indices<2>(ids);
  source.axis_map = axis_map;
  return detail::make_reference<Positions<typename Ids::memory_space>>(source, ids);
}

/// For multi-LoRA: each token's part of a stacked table, or its set of frequencies.
template <class Space>
class Adapters : public detail::opaque::Reference<detail::AdapterSource, Space> {};

/// `indices` is [tokens]: the number of each token's adapter.
template <class Indices>
auto by_adapter(const Indices& indices) {
  return detail::make_reference<Adapters<typename Indices::memory_space>>(
      detail::AdapterSource{detail::describe_indices<1>(indices), false}, indices);
}

/// `offsets` is [tokens]: token t reads table row offsets[t] + its position.
template <class Offsets>
auto by_row_offset(const Offsets& offsets) {
  return detail::make_reference<Adapters<typename Offsets::memory_space>>(
      detail::AdapterSource{detail::describe_indices<1>(offsets), true}, offsets);
}

namespace detail {

template <class Ids>
void set_positions(PositionSource& source, const Ids& ids) {
  static_assert(kRankOf<Ids> == 1,
                "ropewalk: positions must have rank 1; for M-RoPE use multi_axis_positions, and "
                "for [batch, seq] use merge_tokens");
  static_assert(is_index(kTypeOf<Ids>), "ropewalk: indices must be integers of 32 or 64 bits");
  source.ids = describe(ids);
}

template <class Space>
void set_positions(PositionSource& source, const Positions<Space>& positions) {
  source = Access::description(positions);
}

}  // namespace detail
}  // namespace ropewalk
