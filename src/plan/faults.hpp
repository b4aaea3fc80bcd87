#pragma once

#include <cstdint>
#include <string>

#include "ropewalk/status.hpp"

namespace ropewalk::detail {

/// What is wrong with a token, or with a pair of copy_pages.
std::string describe_fault(std::int64_t token, IndexKind kind, std::int64_t value);

/// Whether that description lacks the range which the index should have been in.
constexpr bool has_a_range(IndexKind kind) {
  return kind != IndexKind::copied_page && kind != IndexKind::shared_target &&
         kind != IndexKind::coordinate && kind != IndexKind::cu_seqlens &&
         kind != IndexKind::uncovered;
}

}  // namespace ropewalk::detail
