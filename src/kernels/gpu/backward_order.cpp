#include "kernels/gpu/backward_order.hpp"

#include <algorithm>
#include <bit>

#include "plan/packs.hpp"
#include "plan/types.hpp"

namespace ropewalk::detail {
namespace {

constexpr std::int64_t kThreadsOfAMultiprocessor = 2048;

bool can_keep_heads(const Backward& backward, int pack, const GpuSize& gpu) {
  const Plan& plan = backward.plan;
  return pack > 1 && has_contiguous_rows(plan) && fits_32_bits(plan) &&
         std::ranges::all_of(tensors_of(plan), [&](const Tensor& tensor) {
           return tensor.norm.is_plain() && units_in(tensor.head, pack) <= gpu.warp;
         });
}

}  // namespace

BackwardOrder order_backward(Backward& backward, const GpuSize& gpu) {
  const Plan& plan = backward.plan;
  const int size = static_cast<int>(size_of(plan.type));
  BackwardOrder order;
  if (size < 8 && widest_pack(plan, Alignment::required) * size >= kWidestPackBytes) {
    order.pack = kWidestPackBytes / size;
  }
  use_pack(backward, order.pack, Alignment::required);
  order.keeps_heads = can_keep_heads(backward, order.pack, gpu);
  if (order.keeps_heads && size == 2 && plan.rotation.enabled)
    order.angles = angles_needed(plan, order.pack, true);

  // A warp that keeps its heads needs one row of sums. Otherwise each of its groups does.
  const std::int64_t fitting = std::min<std::int64_t>(rows_that_fit(backward), INT32_MAX);
  const std::uint32_t most_groups =
      order.keeps_heads ? gpu.warp
                        : std::min<std::uint32_t>(std::bit_floor<std::uint32_t>(fitting), gpu.warp);
  std::array<std::int64_t, Backward::kMaxParts> rows{1, 1};
  std::int64_t useful = 0;
  for (int part = 0; part < backward.parts(); ++part) {
    const std::uint32_t units = backward.units[part].value() * backward.heads_in_a_span(part);
    order.lanes[part] = std::clamp(std::bit_ceil(units), gpu.warp / most_groups, gpu.warp);
    order.spans += backward.spans(part);
    const std::int64_t groups = gpu.warp / order.lanes[part];
    if (!order.keeps_heads) rows[part] = groups;
    useful = std::max(useful, (plan.tokens + groups - 1) / groups);
  }
  const std::int64_t warps = gpu.threads * kBackwardBounds.block_threads *
                             kBackwardBounds.resident_blocks / kThreadsOfAMultiprocessor / gpu.warp;
  const std::int64_t resident = std::max<std::int64_t>(warps / std::max(order.spans, 1U), 1);
  backward.slices = std::min({useful, resident, fitting / std::max(rows[0], rows[1])});
  place_partial_sums(backward, {rows[0] * backward.slices, rows[1] * backward.slices});
  return order;
}

}  // namespace ropewalk::detail
