#pragma once

#include <cstdint>

#include "kernels/gpu/choice.hpp"
#include "plan/backward.hpp"

// The threads of a backward pass. A warp keeps to one span of heads and one slice of the tokens, so
// it adds up its share of the weights' gradients alone. Its groups of lanes take neighbouring
// tokens.
namespace ropewalk::detail {

/// Only as many warps are launched as can run at once, since each leaves a row of partial sums.
inline constexpr LaunchBounds kBackwardBounds{.resident_blocks = 5};

struct BackwardOrder {
  bool keeps_heads = false;  ///< In registers, with their sums. Otherwise lanes loop over a span.
  int pack = 1;
  AngleAxis angles = AngleAxis::any;
  std::uint32_t lanes[Backward::kMaxParts] = {};  ///< In a group.
  std::uint32_t spans = 0;                        ///< Of all parts.
};

/// Also completes `backward` with what follows from the order.
BackwardOrder order_backward(Backward& backward, const GpuSize& gpu);

}  // namespace ropewalk::detail
