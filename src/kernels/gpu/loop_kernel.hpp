#pragma once

#include <cstdint>

#include "kernels/gpu/arguments.hpp"
#include "kernels/gpu/reductions.hpp"
#include "kernels/gpu/thread_order.hpp"

namespace ropewalk::detail {

/// The mapping that has no limits: a group of lanes loops over its heads and their units, with
/// 64-bit strides. It reads a head twice for a reduction, so the head need not fit in registers.
template <class V>
class LoopKernel {
 public:
  LoopKernel(const Plan& plan, const ThreadOrder& order, std::int64_t first_token,
             std::uint32_t tokens)
      : arguments_(plan, order.shares), threads_(order, plan.tensor_count, first_token, tokens) {}

  template <class Warp, class Report>
  ROPEWALK_FUNCTION void run(std::uint32_t thread, const Warp& warp, const Report& report) const {
    const Work<Int> work = threads_.find(
        thread, warp, [&](int i) -> const Share& { return arguments_.parts[i].division; });
    const TensorSteps<V>& steps = arguments_.parts[work.tensor].steps;
    const Share& share = arguments_.parts[work.tensor].division;
    arguments_.wait_if_overlapped();
    typename LookupsFor<V>::Found found;
    // A warp that reduces has one token, so all of it leaves together.
    if (const Fault fault = arguments_.lookups.find(work.token, found)) {
      if ((work.tensor | work.group | work.lane) == 0) arguments_.skip(work.token, fault, report);
      return;
    }
    if (V::kGathers && found.slot.is_padding()) return;

    const std::uint32_t lanes = share.lanes.value();
    for (std::uint32_t first = 0; first < share.heads; first += share.groups) {
      const bool is_live = !work.is_idle && first + work.group < share.heads;
      const Row<Int> row{work.token, is_live ? first + work.group : 0, found.slot};
      RowFactors<T> factors{0, steps.load_scale(row)};
      if constexpr (V::kNormalises) reduce(steps, row, warp, lanes, factors);
      for (auto index = work.lane; is_live && index < steps.units().count(); index += lanes) {
        const auto& angles = arguments_.angles;
        const Unit unit = steps.units().at(index, angles.interleaved);
        steps.run(row, unit, factors, angles.interleaved, [&](auto... /*if needed*/) {
          if constexpr (V::kRotates) return angles.turn(angles.fetch(found.position, unit));
        });
      }
    }
  }

 private:
  using T = typename V::Element;
  using Int = typename V::Int;
  static constexpr int N = V::kPack;

  template <class Warp>
  ROPEWALK_FUNCTION static void reduce(const TensorSteps<V>& steps, const Row<Int>& row,
                                       const Warp& warp, std::uint32_t lanes,
                                       RowFactors<T>& factors) {
    const std::uint32_t width = steps.units().width();
    const std::uint32_t lane = warp.lane() & (lanes - 1);
    const auto peek = [&](std::uint32_t channel) { return steps.peek(row, channel); };
    if (steps.is_normalised()) {
      // Each lane adds an aligned part of a block, and the lanes' sums complete the block's tree.
      std::uint32_t part = 2 * N;
      while (part * lanes < width && part * lanes < kNormBlock) part *= 2;
      double total = 0;
      for (std::uint32_t block = 0; block < width; block += part * lanes) {
        const std::uint32_t first = block + lane * part;
        const std::uint32_t end = first + part < width ? first + part : width;
        Elements<Real<T>, 1> sum{first < end ? pairwise_squares<N>(first, end, peek) : 0};
        sum_over_lanes(warp, lanes, sum);
        total += sum.at[0];
      }
      factors.norm = steps.norm().factor(static_cast<Real<T>>(total));
    }
  }

  Arguments<V, Share> arguments_;
  ThreadFinder<Int, Arguments<V, Share>::kTensors, false> threads_;
};

}  // namespace ropewalk::detail
