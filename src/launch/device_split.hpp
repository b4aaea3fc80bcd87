#pragma once

#include <cstdint>

#include "plan/features.hpp"

namespace ropewalk::detail {

/// The threads that serve one stream of one token: `groups` teams of `lanes` threads.
/// Team g takes heads g, g + groups, ... and a thread takes units lane, lane + lanes, ...
struct Share {
  std::uint32_t begin = UINT32_MAX;
  Divisor<std::uint32_t> lanes;
  std::uint32_t groups = 0;
  std::uint32_t head_limit = 0;  ///< Beyond the last head, if idle teams must keep step.
};

/// How a GPU's threads divide a plan. Tokens vary slowest, then streams, heads and units.
struct Split {
  std::int64_t first_token = 0;
  Divisor<std::uint32_t> inner;  ///< The length of the faster index: parts of a token, or tokens.
  std::uint32_t parts = 0;       ///< Threads for each token.
  bool tokens_fastest = false;   ///< For LayoutLeft, where neighbouring tokens share sectors.
  Features features = 0;
  Share shares[kMaxStreams];
};

Split split_for_device(const Plan& plan, int pack, std::uint32_t max_team);

}  // namespace ropewalk::detail
