#pragma once

#include <cstdint>

#include "plan/features.hpp"

namespace ropewalk::detail {

/// The threads that serve one stream of one token: `groups` teams of `lanes` threads.
/// Team g takes heads g, g + groups, ... and a thread takes units lane, lane + lanes, ...
struct Share {
  std::uint32_t begin = 0;
  Divisor<std::uint32_t> lanes;
  std::uint32_t groups = 0;
};

/// How a GPU's threads divide a token.
struct Split {
  std::uint32_t parts = 0;      ///< Threads for each token.
  bool tokens_fastest = false;  ///< For LayoutLeft, where neighbouring tokens share sectors.
  Share shares[kMaxStreams];
};

/// What a copy of the device kernel must be able to do. `max_team` threads can reduce together.
Features device_features(const Plan& plan, int pack, std::uint32_t max_team);

Split split_for_device(const Plan& plan, int pack, std::uint32_t max_team, int depth);

}  // namespace ropewalk::detail
