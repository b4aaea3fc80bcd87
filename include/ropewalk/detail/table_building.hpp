#pragma once

#include <cstdint>
#include <vector>

#include "ropewalk/detail/array.hpp"
#include "ropewalk/frequencies.hpp"

// The compiled side of tables.hpp. Everything here works on host memory.
namespace ropewalk::detail {

/// A table of one or more segments, stacked by rows.
struct TableRecipe {
  std::vector<Frequencies> segments;
  std::vector<std::int64_t> bounds;  ///< The first row of each segment, then the number of rows.
  std::int64_t rotary_dim;
};

TableRecipe table_recipe(const char* operation, const Frequencies& frequencies, std::int64_t rows,
                         const std::vector<double>& factors, Type type);

void fill_table(const Array& table, const TableRecipe& recipe);

/// A row for each set: see steps/angles.hpp.
std::vector<std::uint64_t> phase_steps(const std::vector<Frequencies>& sets);

/// Throws unless `adapter` is one of `count`.
void require_adapter(std::int64_t adapter, std::int64_t count);

}  // namespace ropewalk::detail
