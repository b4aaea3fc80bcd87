#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ropewalk/detail/array.hpp"
#include "ropewalk/detail/model_facts.hpp"
#include "ropewalk/frequencies.hpp"

// The compiled side of tables.hpp. Everything here works on host memory.
namespace ropewalk::detail {

/// A table of one or more segments, stacked by rows.
struct TableRecipe {
  std::vector<Frequencies> segments;
  std::vector<std::int64_t> bounds;  ///< The first row of each segment, then the number of rows.
  std::int64_t rotary_dim;
  ModelFacts model;
};

/// Adapter j gets ceil(rows * factors[j]) rows.
std::vector<std::int64_t> segment_bounds(std::int64_t rows, const std::vector<double>& factors);

TableRecipe table_recipe(const char* operation, const Frequencies& frequencies, std::int64_t rows,
                         const std::vector<double>& factors, Type type);

void fill_table(const Array& table, const TableRecipe& recipe);

/// A table's label spells out its facts, since that is all which every copy of a View keeps.
std::string label_of_table(const ModelFacts& model);
ModelFacts facts_in_label(std::string_view label);

struct HostPhaseSteps {
  std::vector<std::uint64_t> words;  ///< A row for each set: see steps/angles.hpp.
  std::vector<std::int64_t> bounds;  ///< As in AngleSource. Empty if all sets have one limit.
  ModelFacts model;
};

HostPhaseSteps phase_steps(const std::vector<Frequencies>& sets);

/// Throws unless `adapter` is one of `count`.
void require_adapter(std::int64_t adapter, std::int64_t count);

}  // namespace ropewalk::detail
