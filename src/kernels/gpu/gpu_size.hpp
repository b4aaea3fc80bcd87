#pragma once

#include <cstdint>

#include "kernels/staging.hpp"

namespace ropewalk::detail {

inline constexpr int kWidestPackBytes = 16;
inline constexpr std::uint32_t kWidestTeam = 512;

struct GpuSize {
  std::uint32_t warp;    ///< The lanes that can exchange registers: 32 or 64.
  std::int64_t threads;  ///< How many run at once.
  std::uint32_t widest_team = kWidestTeam;
  std::uint32_t scratch_bytes = kMostScratchBytes;  ///< For each team.
};

}  // namespace ropewalk::detail
