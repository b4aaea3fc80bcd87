#pragma once

#include <cstdint>

#include "kernels/gpu/choice.hpp"
#include "plan/backward.hpp"

// The threads of a backward pass. A team keeps to one vector of heads and one slice of the tokens,
// so it adds up its part of the weights' gradients alone. Its groups of lanes take neighbouring
// tokens. Only as many teams are launched as can run at once, since each leaves partial sums.
namespace ropewalk::detail {

enum class BackwardMapping {
  warps,       ///< A team is a warp, which holds vectors and their sums in registers.
  wide_teams,  ///< The same in a team of several warps, for a norm across heads.
  loops,       ///< A warp loops over any vector, with the sums in the workspace.
};

/// In a wide team, the lanes of a group are a multiple of this.
inline constexpr std::uint32_t kAddingLanes = 16;

/// The teams of q or k: one for each slice and vector.
struct BackwardDivision {
  Divisor lanes;             ///< In a group.
  std::uint32_t groups = 0;  ///< In a team. Any further threads are idle.
  std::uint32_t slices = 0;
  Divisor vectors;
  std::uint32_t teams = 0;
};

struct BackwardOrder {
  BackwardMapping mapping;
  int pack;
  StepAxis steps;
  AngleAxis angles;  ///< A variant without code of its own for these takes any.
  std::uint32_t team_size;
  BackwardDivision divisions[Backward::kMaxParts] = {};

  /// Of partial sums. A warp that holds its groups' sums adds them up first.
  [[nodiscard]] bool has_a_row_for_each_group() const { return mapping != BackwardMapping::warps; }

  [[nodiscard]] std::uint32_t teams() const { return divisions[0].teams + divisions[1].teams; }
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
