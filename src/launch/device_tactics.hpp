#pragma once

#include <cstdint>

#include "plan/features.hpp"
#include "plan/types.hpp"

// How a copy of the device kernel is best launched for a call. No choice here changes a result;
// each was measured on an H200.
namespace ropewalk::detail {

struct Tactic {
  int depth = 1;         ///< Heads for each thread.
  unsigned block = 128;  ///< Threads for each block.
  Features hints = 0;
};

/// More heads spread the cost of a thread's indices and angles, but take registers. MLA's large
/// separate outputs are written faster if they may stay in the cache.
constexpr Tactic tactic_for_many_waves(Features copy, int pack) {
  if (!is_lean(copy)) return {.depth = pack == 1 ? 4 : 2};
  if (has(copy, kNorm)) return {.depth = 2, .hints = kByWarp};
  if (has(copy, kPerPair) || (has(copy, kAdapters) && pack == 4)) return {.depth = 4};
  if (has(copy, kFp8)) return {.depth = 2};
  if (has(copy, kFourStreams) && !has(copy, kScatter)) return {.hints = kCached};
  if (has(copy, kComputed) && has(copy, kCache)) return {.depth = 1};
  return {.depth = has(copy, kUnrotated) ? 2 : 1};
}

/// Short rows far apart reach only half the bandwidth, and more of it in small blocks.
inline constexpr Tactic kForSparseRows{.block = 32, .hints = kCached};

inline bool has_sparse_rows(const Plan& plan) {
  const std::int64_t bytes = plan.streams[0].width * size_of(plan.type);
  return bytes <= 64 && plan.streams[0].source.head_stride >= 2 * bytes;
}

/// How many times the call would fill a GPU of `concurrency` threads, with one head for each.
inline double waves_of(const Plan& plan, Features copy, int pack, int concurrency) {
  const double that_registers_allow =
      has(copy, kNorm) ? 0.4375 : (has(copy, kCache) ? 0.5625 : (has(copy, kPairings) ? 0.75 : 1));
  return static_cast<double>(plan.tokens) * channels_of_a_token(plan) / (2 * pack) /
         (concurrency * that_registers_allow);
}

/// Calls launch.operator()<tactic>().
template <Features F, int N, class Launch>
void visit_tactic(const Plan& plan, int concurrency, const Launch& launch) {
  constexpr Tactic large = tactic_for_many_waves(F, N);
  if constexpr (is_lean(F)) {
    // A short call waits on latency, and is fastest with the most threads that fit in one wave.
    const double waves = waves_of(plan, F, N, concurrency);
    if (waves <= 1) return launch.template operator()<Tactic{}>();
    const bool is_medium = waves <= 1.5;
    if constexpr (F == 0) {
      // A concat is fastest if neighbouring threads write neighbouring bytes of its result.
      if (plan.streams[0].heads == plan.streams[plan.stream_count - 1].heads) {
        if (is_medium) return launch.template operator()<Tactic{.depth = 4, .hints = kAbreast}>();
        return launch.template operator()<Tactic{.depth = 2, .hints = kAbreast | kCached}>();
      }
    } else if constexpr (large.depth == 1) {
      if (is_medium) return launch.template operator()<Tactic{.depth = 2}>();
    }
    if constexpr (has(F, kPairings) && !has(F, kCache | kNorm | kPerPair)) {
      if (!is_medium && has_sparse_rows(plan)) return launch.template operator()<kForSparseRows>();
    }
  }
  launch.template operator()<large>();
}

}  // namespace ropewalk::detail
