#pragma once

#include "ropewalk/detail/reference.hpp"
#include "ropewalk/positions.hpp"
#include "ropewalk/tables.hpp"

namespace ropewalk {

/// Where a rotation gets its cosines and sines. It also sets the rotary width.
/// Like a View, an Angles shares its arguments' memory and keeps it alive.
template <class Space>
class Angles : public detail::opaque::Reference<detail::AngleSource, Space, 5> {};

namespace detail {

/// The part of an Angles that does not depend on the tokens.
template <class Space>
class Basis : public opaque::Reference<AngleSource, Space, 2> {};

template <class View>
AngleSource source_of_table(const View& table) {
  static_assert(kRankOf<View> == 2, "ropewalk: a table must have rank 2: [rows, rotary_dim]");
  static_assert(is_activation(kTypeOf<View>),
                "ropewalk: a table must be float16, bfloat16, float or double");
  AngleSource source;
  source.table = describe(table);
  if constexpr (Kokkos::is_view<View>::value) {
    source.model = facts_in_label(table.label());
  } else {
    source.model = Access::description(table);
  }
  return source;
}

template <class View>
auto basis_of(const View& table) {
  return make_reference<Basis<typename View::memory_space>>(source_of_table(table), table);
}

template <class T, class Space>
auto basis_of(const StackedTable<T, Space>& stacked) {
  const StackedViews<T, Space>& views = Access::description(stacked);
  AngleSource source = source_of_table(views.table);
  source.segment_bounds = describe(views.bounds);
  return make_reference<Basis<Space>>(source, views.table, views.bounds);
}

template <class Space>
auto basis_of(const PhaseSteps<Space>& steps) {
  const StepViews<Space>& views = Access::description(steps);
  AngleSource source;
  source.steps = describe(views.rows);
  if (views.bounds.extent(0) > 0) source.segment_bounds = describe(views.bounds);
  source.model = views.model;
  return make_reference<Basis<Space>>(source, views.rows, views.bounds);
}

template <class TableOrSteps, class PositionsLike, class... OptionalAdapters>
auto angles_by_position(const TableOrSteps& table_or_steps, const PositionsLike& positions,
                        const OptionalAdapters&... adapters) {
  const auto basis = basis_of(table_or_steps);
  auto angles =
      make_reference<Angles<CommonSpace<TableOrSteps, PositionsLike, OptionalAdapters...>>>(
          Access::description(basis), basis, positions, adapters...);
  AngleSource& source = Access::description(angles);
  set_positions(source.positions, positions);
  ((source.adapters = Access::description(adapters)), ...);
  return angles;
}

}  // namespace detail

/// Angles from a table of [rows, rotary_dim], cosines then sines. It may be double only if the
/// activations are.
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

/// Angles computed in the kernel, with no table, for positions 0 to 2^32 - 1 or on a grid.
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

/// Angles that the caller has looked up: `cos` and `sin` are [tokens, rotary_dim / 2], or for
/// a batch [batch, seq, rotary_dim / 2] or [seq, rotary_dim / 2].
template <class Cos, class Sin>
auto token_angles(const Cos& cos, const Sin& sin) {
  static_assert(
      detail::kRankOf<Cos> == detail::kRankOf<Sin> &&
          (detail::kRankOf<Cos> == 2 || detail::kRankOf<Cos> == 3),
      "ropewalk: cos and sin must have rank 2: [tokens, rotary_dim / 2], or 3 for a batch");
  detail::AngleSource source;
  source.cos = detail::describe(cos);
  source.sin = detail::describe(sin);
  return detail::make_reference<Angles<detail::CommonSpace<Cos, Sin>>>(source, cos, sin);
}

}  // namespace ropewalk
