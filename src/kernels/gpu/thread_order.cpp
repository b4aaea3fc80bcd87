#include "kernels/gpu/thread_order.hpp"

#include <bit>
#include <cstdint>

#include "plan/packs.hpp"

namespace ropewalk::detail {
namespace {

constexpr std::uint32_t kLongestRun = 16;

/// Starts each tensor at a multiple of `step` threads. Returns how many threads have work.
std::uint32_t lay_out(ThreadOrder& order, int tensors, std::uint32_t step) {
  std::uint32_t working = 0;
  order.run_threads = 0;
  for (int i = 0; i < tensors; ++i) {
    const TensorThreads& division = order.divisions[i];
    const std::uint32_t threads = order.run_tokens * division.groups * division.lanes.value();
    order.begins[i] = order.run_threads;
    order.run_threads += divide_up(threads, step) * step;
    working += threads;
  }
  return working;
}

}  // namespace

ThreadOrder order_threads(const Plan& plan, std::uint32_t pack, std::uint32_t heads,
                          std::uint32_t warp) {
  ThreadOrder order;
  const bool has_runs = heads > 1;
  bool needs_whole_warps = has_runs;
  for (int i = 0; i < plan.tensor_count; ++i) {
    const Tensor& tensor = plan.tensors[i];
    const std::uint32_t units = units_in(tensor.head, pack);
    order.divisions[i] = {Divisor(tensor.norm.enabled ? std::bit_ceil(units) : units),
                          divide_up(tensor.heads, heads), tensor.heads};
    needs_whole_warps = needs_whole_warps || tensor.norm.enabled;
  }
  // A run grows until few of its threads are idle.
  for (;; order.run_tokens *= 2) {
    const std::uint32_t working = lay_out(order, plan.tensor_count, needs_whole_warps ? warp : 1);
    if (!has_runs || order.run_tokens == kLongestRun || working >= 0.97 * order.run_threads) break;
  }
  return order;
}

}  // namespace ropewalk::detail
