#pragma once

#include <cstdint>

#include "moves.hpp"

namespace ropewalk::perf {

enum class Prefetch { none, to_level_1, to_level_2 };

struct HostTouch {
  Prefetch prefetch;
  bool bypasses_cache;
};

/// Makes the moves of one token.
void touch_token(const Moves& moves, std::int64_t token, HostTouch way);

}  // namespace ropewalk::perf
