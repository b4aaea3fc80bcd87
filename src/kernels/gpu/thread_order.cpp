#include "kernels/gpu/thread_order.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/unit.hpp"
#include "plan/types.hpp"
#include "ropewalk/detail/steps/norm.hpp"

namespace ropewalk::detail {
namespace {

constexpr std::uint32_t kMostLoopingGroups = 1U << 14;
// With more, the lanes' packs would not fit in one block of a norm's sum.
constexpr std::uint32_t kMostLoopingLanes = kNormBlock / kWidestPackBytes;
constexpr std::uint32_t kLongestRun = 16;

Share share_of(const Plan& plan, const Tensor& tensor, const KernelChoice& choice,
               std::uint32_t warp) {
  const std::uint32_t units = units_in(tensor.head, choice.pack_bytes / size_of(plan.type));
  if (choice.mapping == Mapping::loops) {
    return {Divisor(std::min({std::bit_ceil(units), warp, kMostLoopingLanes})),
            std::min(tensor.heads, kMostLoopingGroups), tensor.heads};
  }
  if (choice.mapping == Mapping::spans)
    return {Divisor(std::bit_ceil(units)), warp / std::bit_ceil(units), tensor.heads};
  return {Divisor(reduces(plan, tensor) ? std::bit_ceil(units) : units),
          divide_up(tensor.heads, heads_for_each_thread(choice)), tensor.heads};
}

/// Starts each tensor at a multiple of `step` threads. Returns how many threads have work.
std::uint32_t lay_out(ThreadOrder& order, int tensors, std::uint32_t step) {
  std::uint32_t working = 0;
  order.run_threads = 0;
  for (int i = 0; i < tensors; ++i) {
    const Share& share = order.shares[i];
    const std::uint32_t threads = order.run_tokens * share.groups * share.lanes.value();
    order.begins[i] = order.run_threads;
    order.run_threads += divide_up(threads, step) * step;
    working += threads;
  }
  return working;
}

}  // namespace

ThreadOrder order_threads(const Plan& plan, const KernelChoice& choice, std::uint32_t warp) {
  ThreadOrder order;
  const bool has_runs = has_several_heads(choice);
  order.along_tokens = choice.mapping == Mapping::channels && !has_runs &&
                       choice.pack_bytes == size_of(plan.type) && has_transposed_rows(plan);
  bool needs_whole_warps = has_runs;
  for (int i = 0; i < plan.tensor_count; ++i) {
    order.shares[i] = share_of(plan, plan.tensors[i], choice, warp);
    needs_whole_warps = needs_whole_warps || reduces(plan, plan.tensors[i]);
  }
  // A run grows until few of its threads are idle.
  for (;; order.run_tokens *= 2) {
    const std::uint32_t working = lay_out(order, plan.tensor_count, needs_whole_warps ? warp : 1);
    if (!has_runs || order.run_tokens == kLongestRun || working >= 0.97 * order.run_threads) break;
  }
  return order;
}

}  // namespace ropewalk::detail
