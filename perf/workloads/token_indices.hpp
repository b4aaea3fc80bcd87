#pragma once

#include <cstdint>
#include <vector>

#include "workloads/case.hpp"

namespace ropewalk::perf {

/// The seeded positions, adapters and slots of all sets. A row is one token of one set.
struct TokenIndices {
  using Ids = std::vector<std::int64_t>;

  TokenIndices(const Case& shape, std::int64_t sets, std::uint64_t seed);

  Ids positions;  ///< [axes, rows], with at least three axes. Signed for a shift or a grid.
  Ids slots;      ///< [rows]: where each token belongs, however the call is told so.

  // For each sequence of each set. A set's cu_seqlens has one more.
  std::int64_t sequences = 0;  ///< In one set.
  std::vector<int> cu_seqlens;
  std::vector<int> pasts;  ///< The tokens before the new ones.
  std::vector<int> lengths;
  std::vector<int> block_table;
  std::int64_t columns = 0;

  /// For page lists. A set's part of `block_table` then starts with its lists, one after another,
  /// and `lengths` count only the last page.
  std::vector<int> indptr;

  // Every set has the same adapters. Sorted by adapter, adapter j has the tokens from starts[j].
  Ids adapters;
  Ids sorted_tokens;
  Ids sorted_positions;
  Ids starts;
};

/// The pages that `sets` sets of the case need.
std::int64_t page_count(const Case& shape, std::int64_t sets);

}  // namespace ropewalk::perf
