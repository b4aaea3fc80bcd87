#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/gpu/choice.hpp"
#include "kernels/gradient_sums.hpp"
#include "ropewalk/detail/arch/arch.hpp"

namespace ropewalk::detail {

/// A team adds up a group of columns. Its threads share out the rows, and then add by halves.
class GradientSumKernel {
 public:
  static constexpr LaunchBounds kBounds{kWidestTeam, 1};
  using Scratch = Elements<double, kBounds.block_threads>;

  GradientSumKernel(const Backward& backward, const GpuSize& gpu)
      : overlap_(backward.plan.overlap), sums_(backward) {
    // The time goes in waiting for loads, so each thread should need one round of them.
    const auto wanted = std::clamp<std::int64_t>(
        (sums_.most_rows() + GradientSums::kRowsAtOnce - 1) / GradientSums::kRowsAtOnce * kColumns,
        64, gpu.widest_team);
    team_size_ = std::bit_ceil(static_cast<std::uint32_t>(wanted));
  }

  [[nodiscard]] std::uint32_t teams() const { return sums_.groups(); }
  [[nodiscard]] std::uint32_t team_size() const { return team_size_; }

  template <class Member, class Report>
  ROPEWALK_FUNCTION void run(const Member& member, Scratch& scratch, const Report& /*none*/) const {
    const auto thread = static_cast<std::uint32_t>(member.team_rank());
    const auto group = static_cast<std::uint32_t>(member.league_rank());
    if (overlap_ != Overlap::off) arch::wait_for_kernel_before(true);
    double total = sums_.sum(group, thread % kColumns, thread / kColumns, team_size_ / kColumns);
    for (std::uint32_t half = team_size_ / 2; half >= kColumns; half /= 2) {
      if (thread >= half && thread < 2 * half) scratch.at[thread] = total;
      member.team_barrier();
      if (thread < half) total += scratch.at[thread + half];
    }
    if (thread < kColumns) sums_.store(group, thread, total);
  }

 private:
  static constexpr std::uint32_t kColumns = GradientSums::kColumns;

  Overlap overlap_;
  std::uint32_t team_size_;
  GradientSums sums_;
};

}  // namespace ropewalk::detail
