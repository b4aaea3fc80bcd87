#pragma once

#include <cstdint>

#include "plan/plan.hpp"

namespace ropewalk::detail {

/// In a call too large for a CPU's caches, marks the outputs that are best stored past them, which
/// saves reading each line first. Returns how many tokens a thread should do between fences, or 0
/// if there is no such output.
std::int64_t choose_non_temporal_stores(Plan& plan);

}  // namespace ropewalk::detail
