#pragma once

#include <cstdint>

#include "kernels/staged/staging.hpp"

namespace ropewalk::detail {

inline constexpr int kWidestPackBytes = 16;
inline constexpr std::uint32_t kWidestTeam = 512;

/// Kokkos and the portable shuffle add up to 9 KiB, and a GPU gives a team 48.
inline constexpr std::uint32_t kMostScratchBytes = 38 << 10;

/// On SYCL, Kokkos fences before a kernel whose arguments have 1,800 bytes, as those of three
/// tensors may. With 64-bit strides, so may those of two, and a launch then takes one.
#ifdef SYCL_LANGUAGE_VERSION
inline constexpr int kTensorsOfALaunch = 2;
#else
inline constexpr int kTensorsOfALaunch = kMaxTensors;
#endif

struct GpuSize {
  std::uint32_t warp;    ///< The lanes that can exchange registers: 32 or 64.
  std::int64_t threads;  ///< How many run at once.
  std::uint32_t widest_team = kWidestTeam;
  std::uint32_t scratch_bytes = kMostScratchBytes;  ///< For a team, unless one head needs more.
  int tensors_of_a_launch = kMaxTensors;
};

}  // namespace ropewalk::detail
