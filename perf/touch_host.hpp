#pragma once

#include <cstdint>

#include "moves.hpp"

namespace ropewalk::perf {

struct HostTouch {
  bool prefetches;
  bool bypasses_cache;
};

/// Makes the moves of one token.
void touch_token(const Moves& moves, std::int64_t token, HostTouch way);

}  // namespace ropewalk::perf
