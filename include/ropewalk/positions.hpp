#pragma once

#include "ropewalk/axis_map.hpp"
#include "ropewalk/detail/reference.hpp"
#include "ropewalk/detail/view_adapter.hpp"

// Where an angle source finds each token's position. The usual way is a plain View of integers:
// [tokens], or for a batch [batch, seq] or [seq]. These are the others.
namespace ropewalk {

template <class Space>
class Positions : public detail::opaque::Reference<detail::PositionSource, Space, 2> {};

/// Token t of sequence b, where cu_seqlens[b] <= t < cu_seqlens[b + 1], has the position
/// starts[b] + t - cu_seqlens[b]. The sequences must cover all tokens, unless they are padded().
template <class CuSeqlens, class Starts>
auto ragged_positions(const CuSeqlens& cu_seqlens, const Starts& starts) {
  detail::PositionSource source;
  source.cu_seqlens = detail::describe_indices<1>(cu_seqlens);
  source.starts = detail::describe_indices<1>(starts);
  return detail::make_reference<Positions<detail::CommonSpace<CuSeqlens, Starts>>>(
      source, cu_seqlens, starts);
}

/// Says that the tokens after the last sequence of ragged positions are padding, at position 0.
template <class Space>
Positions<Space> padded(Positions<Space> positions) {
  detail::Access::description(positions).rest_is_padding = true;
  return positions;
}

/// M-RoPE: `ids` is [axes, tokens], or for a batch [axes, batch, seq]. Each pair turns by the
/// position on its own axis.
template <class Ids>
auto multi_axis_positions(const Ids& ids, const AxisMap& axis_map) {
  detail::PositionSource source;
  static_assert(detail::kRankOf<Ids> == 2 || detail::kRankOf<Ids> == 3,
                "ropewalk: these positions must have rank 2, or 3 for a batch");
  source.ids = detail::describe_indices<detail::kRankOf<Ids>>(ids);
  source.axis_map = axis_map;
  return detail::make_reference<Positions<typename Ids::memory_space>>(source, ids);
}

/// Positions that may be signed or fractional, for computed_angles: integers or floats from -2^31
/// to 2^31. With one axis, `coordinates` has the shape of plain positions.
template <class Coordinates>
auto grid_positions(const Coordinates& coordinates) {
  detail::PositionSource source;
  source.ids = detail::describe(coordinates);
  source.is_grid = true;
  return detail::make_reference<Positions<typename Coordinates::memory_space>>(source, coordinates);
}

/// `coordinates` is [axes, tokens], or for a batch [axes, batch, seq].
template <class Coordinates>
auto grid_positions(const Coordinates& coordinates, const AxisMap& axis_map) {
  auto positions = grid_positions(coordinates);
  detail::Access::description(positions).axis_map = axis_map;
  return positions;
}

/// For multi-LoRA: each token's part of a stacked table, or its set of frequencies.
template <class Space>
class Adapters : public detail::opaque::Reference<detail::AdapterSource, Space, 1> {};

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
  static_assert(kRankOf<Ids> == 1 || kRankOf<Ids> == 2,
                "ropewalk: positions must have rank 1, or 2 for a batch; for M-RoPE use "
                "multi_axis_positions");
  static_assert(
      is_index(kTypeOf<Ids>),
      "ropewalk: indices must be integers of 32 or 64 bits; for fractions use grid_positions");
  source.ids = describe(ids);
}

template <class Space>
void set_positions(PositionSource& source, const Positions<Space>& positions) {
  source = Access::description(positions);
}

}  // namespace detail
}  // namespace ropewalk
