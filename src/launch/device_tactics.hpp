#pragma once

#include <cstdint>

#include "plan/features.hpp"
#include "plan/types.hpp"

// How a copy of the device kernel is best launched for a call. No choice here changes a result;
// each was measured on an H200.
namespace ropewalk::detail {

struct Tactic {
  int depth;                ///< Heads for each thread.
  unsigned block = 128;     ///< Threads for each block.
  unsigned min_blocks = 0;  ///< For each multiprocessor; more leaves a thread fewer registers.
  Features hint = 0;
};

/// More heads spread the cost of a thread's indices and angles, but take registers.
constexpr Tactic tactic_for_many_waves(Features copy, int pack) {
  if (pack == 1 || (has(copy, kPerPair) && !has(copy, kNorm | kUneven))) return {.depth = 4};
  if (copy == 0) return {.depth = 1, .hint = kCached};
  if (has(copy, kNorm) && !has(copy, kPerPair | kUneven)) return {.depth = 2, .min_blocks = 7};
  return {.depth = has(copy, kUnrotated | kNorm | kFp8 | kUneven) ? 2 : 1};
}

/// Short rows far apart reach only half the bandwidth, and more of it in small blocks.
inline constexpr Tactic kForSparseRows{.depth = 1, .block = 32, .hint = kCached};

inline bool has_sparse_rows(const Plan& plan) {
  const std::int64_t bytes = plan.streams[0].width * size_of(plan.type);
  return bytes <= 64 && plan.streams[0].source.head_stride >= 2 * bytes;
}

/// How many times the call would fill a GPU of `concurrency` threads, with one head for each.
inline double waves_of(const Plan& plan, Features copy, int pack, int concurrency) {
  const double that_registers_allow =
      has(copy, kNorm) ? 0.3 : (has(copy, kCache) ? 0.5 : (has(copy, kPairings) ? 0.625 : 1));
  return static_cast<double>(plan.tokens) * channels_of_a_token(plan) / (2 * pack) /
         (concurrency * that_registers_allow);
}

/// Calls launch.operator()<tactic>().
template <Features F, int N, class Launch>
void visit_tactic(const Plan& plan, int concurrency, const Launch& launch) {
  constexpr Tactic large = tactic_for_many_waves(F, N);
  if constexpr (is_lean(F)) {
    // A short call waits on latency, and is fastest with the most threads that fit in one wave.
    constexpr Tactic medium = large.depth == 1 ? Tactic{.depth = 2} : large;
    const double waves = waves_of(plan, F, N, concurrency);
    if (waves <= 1) return launch.template operator()<Tactic{.depth = 1}>();
    if (waves <= 1.6) return launch.template operator()<medium>();
    if constexpr (has(F, kPairings) && !has(F, kCache | kNorm | kPerPair)) {
      if (has_sparse_rows(plan)) return launch.template operator()<kForSparseRows>();
    }
  }
  launch.template operator()<large>();
}

}  // namespace ropewalk::detail
