#pragma once

namespace ropewalk::detail {

/// The arguments of Kokkos::LaunchBounds, as a hint that a backend may ignore.
struct LaunchBounds {
  unsigned block_threads = 128;
  unsigned resident_blocks = 0;  ///< Limits a thread's registers, unless it is 0.
};

/// The teams of one launch.
struct League {
  unsigned teams;
  unsigned team_size;
  unsigned scratch_count = 1;  ///< For each team, of the kernel's type of scratch.
};

}  // namespace ropewalk::detail
