#pragma once

#include <cstdint>

#include "plan/plan.hpp"

namespace ropewalk::detail {

/// In a call too large for a CPU's caches, marks the outputs that are best stored past them, which
/// saves reading each line first. Returns how many tokens a thread should do between fences, or 0
/// if nothing is streamed.
std::int64_t choose_streaming(Plan& plan);

/// Orders this thread's streamed stores before its later ones.
void finish_streaming();

}  // namespace ropewalk::detail
