#pragma once

#include <cstdint>

#include "kernels/gpu/choice.hpp"
#include "plan/backward.hpp"

// The threads of a backward pass. A team keeps to one span of heads and one slice of the tokens, so
// it adds up its share of the weights' gradients alone. Its groups of lanes take neighbouring
// tokens. Only as many teams are launched as can run at once, since each leaves partial sums.
namespace ropewalk::detail {

enum class BackwardMapping {
  warps,       ///< A team is a warp, which holds spans and their sums in registers.
  wide_teams,  ///< The same in a team of several warps, for a norm across heads.
  loops,       ///< A warp loops over the elements of any span, with the sums in the workspace.
};

inline constexpr std::uint32_t kWidestTeam = 512;

/// In a wide team, the lanes of a group are a multiple of this.
inline constexpr std::uint32_t kAddingLanes = 16;

/// The teams of q or k: one for each slice and span.
struct BackwardShare {
  Divisor lanes;             ///< In a group.
  std::uint32_t groups = 0;  ///< In a team. Any further threads are idle.
  std::uint32_t slices = 0;
  Divisor spans;
  std::uint32_t teams = 0;
};

struct BackwardOrder {
  BackwardMapping mapping = BackwardMapping::loops;
  StepAxis steps = StepAxis::extended;
  AngleAxis angles = AngleAxis::any;
  std::uint32_t team_size = 0;
  BackwardShare shares[Backward::kMaxParts];

  [[nodiscard]] std::uint32_t teams() const { return shares[0].teams + shares[1].teams; }
};

constexpr LaunchBounds backward_bounds(BackwardMapping mapping, StepAxis steps) {
  if (mapping == BackwardMapping::wide_teams) return {kWidestTeam, 1};
  const bool needs_more_registers =
      mapping == BackwardMapping::warps && steps == StepAxis::extended;
  return {.resident_blocks = needs_more_registers ? 3U : 4U};
}

/// Also completes `backward` with what follows from the order.
BackwardOrder order_backward(Backward& backward, const GpuSize& gpu);

}  // namespace ropewalk::detail
