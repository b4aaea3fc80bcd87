#pragma once

#include "ropewalk/detail/reference.hpp"
#include "ropewalk/positions.hpp"
#include "ropewalk/tables.hpp"

namespace ropewalk {

/// Where a rotation gets its cosines and sines. It also sets the rotary width.
/// An Angles refers to its arguments' memory and does not keep it alive.
template <class Space>
class Angles : public detail::opaque::Reference<detail::AngleSource, Space> {};

namespace detail {

template <class View>
void set_basis(AngleSource& source, const View& table) {
  static_assert(kRankOf<View> == 2, "ropewalk: a table must have rank 2: [rows, rotary_dim]");
  static_assert(is_activation(kTypeOf<View>),
                "ropewalk: a table must be float16, bfloat16, float or double");
  source.table = describe(table);
}

template <class T, class Space>
void set_basis(AngleSource& source, const StackedTable<T, Space>& stacked) {
  source.table = describe(Access::description(stacked).table);
  source.segment_bounds = describe(Access::description(stacked).bounds);
}

template <class Space>
void set_basis(AngleSource& source, const PhaseSteps<Space>& steps) {
  source.steps = describe(Access::description(steps));
}

template <class Basis, class PositionsLike, class... OptionalAdapters>
auto angles_by_position(const Basis& basis, const PositionsLike& positions,
                        const OptionalAdapters&... adapters) {
  AngleSource source;
  set_basis(source, basis);
  set_positions(source.positions, positions);
  ((source.adapters = Access::description(adapters)), ...);
  return Access::make<Angles<CommonSpace<Basis, PositionsLike, OptionalAdapters...>>>(source);
}

}  // namespace detail

/// Angles from a table of [rows, rotary_dim], cosines then sines, in float32 or the activation
/// type.
template <class TableView, class PositionsLike>
auto table_angles(const TableView& table, const PositionsLike& positions) {
  return detail::angles_by_position(table, positions);
}

/// Multi-LoRA. `table` is a StackedTable, or any table if the adapters are given by row offset.
template <class TableLike, class PositionsLike, class Space>
auto table_angles(const TableLike& table, const PositionsLike& positions,
                  const Adapters<Space>& adapters) {
  return detail::angles_by_position(table, positions, adapters);
}

/// Angles computed in the kernel, with no table, for positions 0 to 2^32 - 1.
template <class StepSpace, class PositionsLike>
auto computed_angles(const PhaseSteps<StepSpace>& steps, const PositionsLike& positions) {
  return detail::angles_by_position(steps, positions);
}

/// Multi-LoRA: each token uses the set of frequencies that by_adapter names.
template <class StepSpace, class PositionsLike, class Space>
auto computed_angles(const PhaseSteps<StepSpace>& steps, const PositionsLike& positions,
                     const Adapters<Space>& adapters) {
  return detail::angles_by_position(steps, positions, adapters);
}

/// A temporary would be gone before the angles are used.
template <class Space, class... Others>
void computed_angles(PhaseSteps<Space>&& steps, const Others&... others) = delete;
template <class T, class Space, class... Others>
void table_angles(StackedTable<T, Space>&& table, const Others&... others) = delete;

/// Angles that the caller has looked up: `cos` and `sin` are [tokens, rotary_dim / 2].
template <class Cos, class Sin>
auto token_angles(const Cos& cos, const Sin& sin) {
  static_assert(detail::kRankOf<Cos> == 2 && detail::kRankOf<Sin> == 2,
                "ropewalk: cos and sin must have rank 2: [tokens, rotary_dim / 2]");
  detail::AngleSource source;
  source.cos = detail::describe(cos);
  source.sin = detail::describe(sin);
  return detail::Access::make<Angles<detail::CommonSpace<Cos, Sin>>>(source);
}

}  // namespace ropewalk
