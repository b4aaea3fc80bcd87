#pragma once

#include <cstdint>

#include "kernels/indices.hpp"
#include "plan/page_copy.hpp"

namespace ropewalk::detail {

/// One pair of a copy_pages.
struct PagePair {
  std::int64_t source;
  std::int64_t target;

  /// Both pages of padding are -1, so they equal no page of another pair.
  ROPEWALK_FUNCTION static PagePair padding() { return {-1, -1}; }

  ROPEWALK_FUNCTION static PagePair at(const PageCopy& copy, std::int64_t i) {
    const PagePair pair{index_at(copy.sources, i), index_at(copy.targets, i)};
    return pair.source < 0 || pair.target < 0 ? padding() : pair;
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool is_padding() const { return target < 0; }

  /// `is_target_shared` says whether that page is any pair's source, or another pair's target.
  [[nodiscard]] ROPEWALK_FUNCTION Fault fault(std::int64_t pages, bool is_target_shared) const {
    if (is_padding()) return {};
    const std::int64_t larger = source > target ? source : target;
    if (larger >= pages) return {IndexKind::copied_page, larger, 0, pages - 1};
    return fault_if(is_target_shared, {IndexKind::shared_target, target});
  }
};

}  // namespace ropewalk::detail
