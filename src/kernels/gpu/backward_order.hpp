#pragma once

#include <cstdint>

#include "kernels/gpu/backward_list.hpp"
#include "plan/backward.hpp"

// The threads of a backward pass. A team keeps to one vector of heads and one slice of the tokens,
// so it adds up its part of the weights' gradients alone. Its groups of lanes take neighbouring
// tokens. Only as many teams are launched as can run at once, since each leaves partial sums.
namespace ropewalk::detail {

/// In a wide team, the lanes of a group are a multiple of this.
inline constexpr std::uint32_t kAddingLanes = 16;

/// The teams of q or k: one for each slice and vector.
struct BackwardDivision {
  Divisor lanes;             ///< In a group.
  std::uint32_t groups = 0;  ///< In a team. Any further threads are idle.
  Divisor slices{};
  Divisor vectors;
  std::uint32_t teams = 0;
};

struct BackwardOrder {
  std::size_t entry;
  BackwardMapping mapping;
  std::uint32_t team_size;
  BackwardDivision divisions[Backward::kMaxParts] = {};

  /// Of partial sums. A warp that holds its groups' sums adds them up first.
  [[nodiscard]] bool has_a_row_for_each_group() const { return mapping != BackwardMapping::warps; }

  [[nodiscard]] std::uint32_t teams() const { return divisions[0].teams + divisions[1].teams; }
};

/// Also completes `backward` with what follows from the order.
BackwardOrder order_backward(Backward& backward, const GpuSize& gpu);

}  // namespace ropewalk::detail
