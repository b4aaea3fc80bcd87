#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ropewalk/detail/table_building.hpp"
#include "ropewalk/detail/view_adapter.hpp"
#include "ropewalk/frequencies.hpp"

// Set-up: frequencies in the forms that kernels read. Unlike the operations, these functions
// allocate and wait. They compute on the host, so that every backend gets the same bits.
namespace ropewalk {

/// A View of [rows, rotary_dim]: row p holds the cosines of position p, then its sines.
/// It remembers what its frequencies knew of their model, in a kernel too.
template <class T, class Space>
class Table : public Kokkos::View<T**, Kokkos::LayoutRight, Space> {
 public:
  using Kokkos::View<T**, Kokkos::LayoutRight, Space>::View;

  Table() = default;

  template <class Data, class... Properties>
  Table(const Kokkos::View<Data, Properties...>& view)
      : Kokkos::View<T**, Kokkos::LayoutRight, Space>(view),
        description_(detail::facts_in_label(view.label())) {}

 private:
  friend struct detail::Access;
  detail::ModelFacts description_;
};

namespace detail {

template <class T, class Space>
using TableView = Kokkos::View<T**, Kokkos::LayoutRight, Space>;

template <class T, class Space>
struct ViewAdapter<Table<T, Space>> : ViewAdapter<TableView<T, Space>> {};

template <class View, class Exec, class Fill, class... Extents>
View filled_on_host(const Exec& exec, const std::string& label, const Fill& fill,
                    Extents... extents) {
  View view(Kokkos::view_alloc(label, Kokkos::WithoutInitializing),
            static_cast<std::size_t>(extents)...);
  const auto mirror = Kokkos::create_mirror_view(view);
  fill(mirror);
  Kokkos::deep_copy(exec, view, mirror);
  exec.fence();
  return view;
}

template <class T, class Exec>
auto build_table(const Exec& exec, const TableRecipe& recipe) {
  static_assert(is_activation(type_of<T>()),
                "ropewalk: a table must be float16, bfloat16, float or double");
  return filled_on_host<TableView<T, typename Exec::memory_space>>(
      exec, label_of_table(recipe.model),
      [&](const auto& host) { fill_table(describe(host), recipe); }, recipe.bounds.back(),
      recipe.rotary_dim);
}

template <class View, class Exec, class Values, class... Extents>
View copy_of(const Exec& exec, const char* label, const Values& values, Extents... extents) {
  const auto fill = [&](const auto& host) {
    for (std::size_t i = 0; i < values.size(); ++i) host.data()[i] = values[i];
  };
  return filled_on_host<View>(exec, label, fill, extents...);
}

template <class Space>
using Bounds = Kokkos::View<std::int64_t*, Space>;

template <class T, class Space>
struct StackedViews {
  Table<T, Space> table;
  Bounds<Space> bounds;
  std::vector<std::int64_t> host_bounds;
};

template <class Space>
using StepRows = Kokkos::View<std::uint64_t**, Kokkos::LayoutRight, Space>;

template <class Space>
struct StepViews {
  StepRows<Space> rows;
  Bounds<Space> bounds;
  ModelFacts model;
};

}  // namespace detail

/// A table for positions 0 to rows - 1. Angles are formed in double and rounded once.
template <class T = float, class Exec>
Table<T, typename Exec::memory_space> make_table(const Exec& exec, const Frequencies& frequencies,
                                                 std::int64_t rows) {
  return detail::build_table<T>(exec, detail::table_recipe("ropewalk::make_table", frequencies,
                                                           rows, {1.0}, detail::type_of<T>()));
}

/// For multi-LoRA: the tables of several linear scaling factors, one below the other.
template <class T, class Space>
class StackedTable {
 public:
  using memory_space = Space;

  [[nodiscard]] Table<const T, Space> table() const { return description_.table; }

  [[nodiscard]] std::int64_t adapters() const {
    return static_cast<std::int64_t>(description_.host_bounds.size()) - 1;
  }

  /// The row of an adapter's position 0.
  [[nodiscard]] std::int64_t row_offset(std::int64_t adapter) const {
    detail::require_adapter(adapter, adapters());
    return description_.host_bounds[static_cast<std::size_t>(adapter)];
  }

  /// How many positions an adapter has.
  [[nodiscard]] std::int64_t rows(std::int64_t adapter) const {
    const std::int64_t first = row_offset(adapter);
    return description_.host_bounds[static_cast<std::size_t>(adapter) + 1] - first;
  }

 private:
  friend struct detail::Access;
  detail::StackedViews<T, Space> description_{{}, {}, {0}};
};

/// Adapter j gets ceil(base_rows * factors[j]) rows, with the frequencies divided by factors[j].
template <class T = float, class Exec>
StackedTable<T, typename Exec::memory_space> make_stacked_table(
    const Exec& exec, const Frequencies& frequencies, std::int64_t base_rows,
    const std::vector<double>& factors) {
  using Space = typename Exec::memory_space;
  const auto recipe = detail::table_recipe("ropewalk::make_stacked_table", frequencies, base_rows,
                                           factors, detail::type_of<T>());
  return detail::Access::make<StackedTable<T, Space>>(detail::StackedViews<T, Space>{
      detail::build_table<T>(exec, recipe),
      detail::copy_of<detail::Bounds<Space>>(exec, "ropewalk::segment_bounds", recipe.bounds,
                                             recipe.bounds.size()),
      recipe.bounds});
}

/// What computed_angles needs in place of a table: 16 bytes for each pair, at any context length.
template <class Space>
class PhaseSteps {
 public:
  using memory_space = Space;

 private:
  friend struct detail::Access;
  detail::StepViews<Space> description_;
};

/// One set of frequencies for each adapter. All have the same width.
template <class Exec>
PhaseSteps<typename Exec::memory_space> make_phase_steps(const Exec& exec,
                                                         const std::vector<Frequencies>& sets) {
  using Space = typename Exec::memory_space;
  const auto [words, bounds, model] = detail::phase_steps(sets);
  return detail::Access::make<PhaseSteps<Space>>(detail::StepViews<Space>{
      detail::copy_of<detail::StepRows<Space>>(exec, "ropewalk::phase_steps", words, sets.size(),
                                               words.size() / sets.size()),
      bounds.empty() ? detail::Bounds<Space>()
                     : detail::copy_of<detail::Bounds<Space>>(exec, "ropewalk::segment_bounds",
                                                              bounds, bounds.size()),
      model});
}

template <class Exec>
PhaseSteps<typename Exec::memory_space> make_phase_steps(const Exec& exec,
                                                         const Frequencies& frequencies) {
  return make_phase_steps(exec, std::vector<Frequencies>(1, frequencies));
}

}  // namespace ropewalk
