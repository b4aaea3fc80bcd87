#pragma once

#include <cstdint>

#include "plan/plan.hpp"

namespace ropewalk::detail {

/// The bytes that one array of a cache has in each page, as runs that are contiguous.
struct PageRuns {
  static constexpr int kMaxAxes = kMaxRank - 1;

  char* data = nullptr;
  std::int64_t page_stride = 0;
  std::uint32_t bytes_in_a_page = 0;
  std::uint32_t bytes_in_a_run = 0;
  int axes = 0;  ///< Along which there are several runs, the nearest first.
  Divisor extents[kMaxAxes];
  std::int64_t byte_strides[kMaxAxes] = {};

  /// From the start of a page.
  [[nodiscard]] ROPEWALK_FUNCTION std::int64_t offset_of(std::uint32_t run) const {
    std::int64_t offset = 0;
    for (int axis = 0; axis < axes; ++axis) {
      const auto [further, index] = extents[axis].divide(run);
      offset += index * byte_strides[axis];
      run = further;
    }
    return offset;
  }
};

/// A checked copy_pages. Pair i copies page sources[i] to page targets[i].
struct PageCopy {
  static constexpr int kMaxArrays = 4;

  /// Up to here a GPU's check of the targets takes time in step with the pairs.
  static constexpr std::int64_t kMostPairs = 1 << 20;
  static constexpr std::int64_t kMostPages = INT32_MAX;

  PageRuns arrays[kMaxArrays];  ///< Keys, values and the scales that they store.
  int array_count = 0;
  Indices<> sources;
  Indices<> targets;
  std::int64_t pairs = 0;
  std::int64_t pages = 0;
  Overlap overlap = Overlap::off;
  BadIndices* status = nullptr;
};

}  // namespace ropewalk::detail
