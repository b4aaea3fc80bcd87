#pragma once

#include <cstdint>

#include "plan/features.hpp"

namespace ropewalk::detail {

/// The threads that serve one stream of one token: `groups` teams of `lanes` threads.
/// Team g takes heads g, g + groups, ... and a thread takes units lane, lane + lanes, ...
/// With kAbreast a team crosses all the streams, and `begin` counts from the team's first thread.
struct Share {
  std::uint32_t begin = 0;
  Divisor lanes;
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

/// For a copy with the features and hints `copy`, whose threads take `depth` heads.
Split split_for_device(const Plan& plan, Features copy, int pack, std::uint32_t max_team,
                       int depth);

}  // namespace ropewalk::detail
