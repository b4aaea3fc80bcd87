#include <Kokkos_Core.hpp>
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>

#include "angles/limits.hpp"
#include "angles/model_facts.hpp"
#include "plan/types.hpp"
#include "ropewalk/detail/steps/angles.hpp"
#include "ropewalk/detail/table_building.hpp"

namespace ropewalk::detail {
namespace {

template <class T>
void fill_segment(T* first_row, std::int64_t rows, const Frequencies& frequencies) {
  using Policy =
      Kokkos::RangePolicy<Kokkos::DefaultHostExecutionSpace, Kokkos::IndexType<std::int64_t>>;
  const std::size_t pairs = frequencies.radians.size();
  const auto fill_row = [&](std::int64_t position) {
    T* row = first_row + position * 2 * pairs;
    for (std::size_t pair = 0; pair < pairs; ++pair) {
      const double angle = static_cast<double>(position) * frequencies.radians[pair];
      row[pair] = static_cast<T>(frequencies.magnitude * std::cos(angle));
      row[pairs + pair] = static_cast<T>(frequencies.magnitude * std::sin(angle));
    }
  };
  // The Python package makes tables before it knows which GPU to start Kokkos on.
  if (!Kokkos::is_initialized()) {
    for (std::int64_t position = 0; position < rows; ++position) fill_row(position);
    return;
  }
  const Policy policy(0, rows);
  Kokkos::parallel_for("ropewalk::fill_table", policy, fill_row);
  policy.space().fence();
}

std::uint64_t phase_step(double radians) {
  const long double turns = std::abs(radians) / (2 * std::numbers::pi_v<long double>);
  const auto step = static_cast<std::uint64_t>(std::ldexp(turns - std::floor(turns), 64));
  return radians < 0 ? 0 - step : step;
}

double rows_of_adapter(std::int64_t rows, double factor) {
  return std::ceil(static_cast<double>(rows) * factor);
}

/// Linear scaling, under which the frequencies hold for so many times the positions.
Frequencies stretched(Frequencies frequencies, double factor) {
  for (double& radians : frequencies.radians) radians /= factor;
  if (auto& limit = frequencies.position_limit) {
    limit = static_cast<std::int64_t>(
        std::min<double>(rows_of_adapter(*limit, factor), kComputedPositions));
  }
  return frequencies;
}

}  // namespace

std::vector<std::int64_t> segment_bounds(std::int64_t rows, const std::vector<double>& factors) {
  std::vector<std::int64_t> bounds{0};
  for (const double factor : factors)
    bounds.push_back(bounds.back() + static_cast<std::int64_t>(rows_of_adapter(rows, factor)));
  return bounds;
}

TableRecipe table_recipe(const char* operation, const Frequencies& frequencies, std::int64_t rows,
                         const std::vector<double>& factors, Type type) {
  require_valid(operation, frequencies);
  if (rows < 0) refuse(operation, "rows is ", rows, "; it needs to be at least 0");
  if (factors.empty()) refuse(operation, "factors is empty; it needs one for each adapter");
  if (rows > frequencies.position_limit.value_or(rows)) {
    refuse(operation, "rows is ", rows,
           ", but these frequencies hold only for the positions below ",
           *frequencies.position_limit, "; for more they need a larger seq_len");
  }
  TableRecipe recipe{{}, {}, 2 * std::ssize(frequencies.radians), facts_of(frequencies)};
  double all_rows = 0;
  for (const double factor : factors) {
    if (!std::isfinite(factor) || factor <= 0) {
      refuse(operation, "a factor is ", factor, "; it needs to be positive and finite");
    }
    all_rows += rows_of_adapter(rows, factor);
    // A table without columns is held to the same rows as the narrowest.
    const std::int64_t row_size = std::max<std::int64_t>(recipe.rotary_dim, 2) * size_of(type);
    const double gib = std::ldexp(all_rows * static_cast<double>(row_size), -30);
    if (gib > kMaxTableGib) {
      refuse(operation, "the table would have ", all_rows, " rows and take ", gib,
             " GiB; the limit is ", kMaxTableGib, " GiB. computed_angles needs no table");
    }
    recipe.segments.push_back(stretched(frequencies, factor));
    require_valid(operation, recipe.segments.back());
  }
  recipe.bounds = segment_bounds(rows, factors);
  return recipe;
}

void fill_table(const Array& table, const TableRecipe& recipe) {
  visit_element(table.type, [&]<class T>(T /*element*/) {
    for (std::size_t i = 0; i < recipe.segments.size(); ++i) {
      fill_segment(static_cast<T*>(table.data) + recipe.bounds[i] * recipe.rotary_dim,
                   recipe.bounds[i + 1] - recipe.bounds[i], recipe.segments[i]);
    }
  });
}

HostPhaseSteps phase_steps(const std::vector<Frequencies>& sets) {
  const char* operation = "ropewalk::make_phase_steps";
  if (sets.empty()) refuse(operation, "there are no frequencies; it needs at least one set");
  const ModelFacts model = common_facts(operation, sets);
  std::vector<std::uint64_t> steps;
  std::vector<std::int64_t> bounds{0};
  for (const Frequencies& set : sets) {
    require_valid(operation, set);
    if (set.radians.size() != sets.front().radians.size()) {
      refuse(operation, "a set has ", set.radians.size(), " frequencies; it needs ",
             sets.front().radians.size(), " to match the first");
    }
    for (const double radians : set.radians) steps.push_back(phase_step(radians));
    steps.push_back(bit_cast<std::uint64_t>(set.magnitude));
    const auto rounded = static_cast<float>(set.magnitude);
    steps.push_back(bit_cast<std::uint64_t>(std::array{rounded, rounded}));
    for (const double radians : set.radians)
      steps.push_back(bit_cast<std::uint64_t>(radians / (2 * kPi)));
    bounds.push_back(bounds.back() + facts_of(set).position_limit);
  }
  if (bounds.back() == std::ssize(sets) * model.position_limit) bounds.clear();
  return {steps, bounds, model};
}

void require_adapter(std::int64_t adapter, std::int64_t count) {
  if (adapter >= 0 && adapter < count) return;
  refuse<IndexError>("ropewalk::StackedTable", "adapter is ", adapter, "; it must be from 0 to ",
                     count - 1);
}

}  // namespace ropewalk::detail
