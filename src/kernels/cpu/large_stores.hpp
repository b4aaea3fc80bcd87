#pragma once

#include "plan/plan.hpp"

namespace ropewalk::detail {

/// In a call too large for a CPU's caches, marks the outputs that are best stored past them, which
/// saves reading each line first.
void choose_non_temporal_stores(Plan& plan);

}  // namespace ropewalk::detail
