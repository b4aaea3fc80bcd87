#pragma once

#include <cstdint>

#include "yardsticks/moves.hpp"

namespace ropewalk::perf {

enum class Prefetch { none, to_level_1, to_level_2 };

struct HostWay {
  Prefetch prefetch;
  bool bypasses_cache;
};

/// Makes the moves of one token.
void move_token(const Moves& moves, std::int64_t token, HostWay way);

}  // namespace ropewalk::perf
