#pragma once

#include <cstdint>

#include "kernels/gpu/arguments.hpp"
#include "kernels/gpu/reductions.hpp"
#include "kernels/gpu/thread_order.hpp"

namespace ropewalk::detail {

/// The mapping for a norm across heads. A warp loops over all heads of one tensor and token, first
/// for their squares and then for the other steps. The second pass mostly reads from the L2 cache.
template <class V>
class SpanKernel {
 public:
  SpanKernel(const Plan& plan, const ThreadOrder& order, std::int64_t first_token,
             std::uint32_t tokens)
      : arguments_(plan, order.shares), threads_(order, plan.tensor_count, first_token, tokens) {}

  template <class Warp, class Report>
  ROPEWALK_FUNCTION void run(std::uint32_t thread, const Warp& warp, const Report& report) const {
    const Work<Int> work = threads_.find(
        thread, warp, [&](int i) -> const Share& { return arguments_.parts[i].division; });
    const auto& angles = arguments_.angles;
    const Steps& steps = arguments_.parts[work.tensor].steps;
    const Share& share = arguments_.parts[work.tensor].division;
    arguments_.wait_if_overlapped();
    typename LookupsFor<V>::Found found;
    if (const Fault fault = arguments_.lookups.find(work.token, found)) {
      if ((work.tensor | work.group | work.lane) == 0) arguments_.skip(work.token, fault, report);
      return;
    }
    const bool has_unit = work.lane < steps.units().count();
    const Unit unit = steps.units().at(has_unit ? work.lane : 0, angles.interleaved);
    const Real<T> factor =
        steps.is_normalised() ? steps.norm().factor(squares_of(steps, share, work, unit, warp)) : 0;
    if (!has_unit) return;

    Turn<T, N> turn{};
    if (unit.rotates) turn = angles.turn(angles.fetch(found.position, unit));
    const unsigned to = steps.destinations(found.slot, unit);
    ROPEWALK_NO_UNROLL
    for (std::uint32_t head = work.group; head < share.heads; head += share.groups) {
      const Row<Int> row{work.token, head, found.slot};
      Packs packs = steps.load(row, unit);
      if (steps.is_normalised()) packs = normalise(steps.norm(), packs, factor, head, unit);
      if (unit.rotates) packs = rotate<T, N>(packs, turn, angles.interleaved);
      if constexpr (V::kExtends) packs = steps.scaled_at(found.position.on_axis[0], packs);
      steps.store(row, to, unit, packs, steps.load_scale(row));
    }
  }

 private:
  using T = typename V::Element;
  using Int = typename V::Int;
  using Packs = typename V::Packs;
  using Steps = TensorSteps<V>;
  static constexpr int N = V::kPack;

  ROPEWALK_FUNCTION static Packs normalise(const NormStep<V>& norm, const Packs& packs,
                                           Real<T> factor, std::uint32_t head, const Unit& unit) {
    if constexpr (V::kExtends) return norm.apply(packs, 0, factor, head, unit);
    return normalised<T, N>(packs, factor, norm.gains(head, unit));
  }

  /// The heads' own sums are added in their order and in double, as in the row mapping.
  template <class Warp>
  ROPEWALK_FUNCTION static Real<T> squares_of(const Steps& steps, const Share& share,
                                              const Work<Int>& work, const Unit& unit,
                                              const Warp& warp) {
    constexpr int at_once = 4;
    const std::uint32_t lanes = share.lanes.value();
    double total = 0;
    ROPEWALK_NO_UNROLL
    for (std::uint32_t first = 0; first < share.heads; first += at_once * share.groups) {
      const auto head_of = [&](int i) { return first + i * share.groups + work.group; };
      Elements<Packs, at_once> packs{};
      repeat<at_once>([&](int i) {
        if (head_of(i) < share.heads) packs.at[i] = steps.peek({work.token, head_of(i), {}}, unit);
      });
      Elements<Two<Real<T>>, at_once> of_packs;
      repeat<at_once>([&](int i) { of_packs.at[i] = NormStep<V>::squares_of(packs.at[i]); });
      const auto of_heads = sum_over_packs(warp, lanes, steps.units(), of_packs);
      repeat<at_once>([&](int i) {
        for (std::uint32_t group = 0; group < share.groups; ++group)
          total += warp.shuffle(of_heads.at[i], group * lanes);
      });
    }
    return static_cast<Real<T>>(total);
  }

  Arguments<V, Share> arguments_;
  ThreadFinder<Int, Arguments<V, Share>::kTensors, false> threads_;
};

}  // namespace ropewalk::detail
