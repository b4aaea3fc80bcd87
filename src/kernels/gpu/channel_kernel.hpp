#pragma once

#include <cstdint>

#include "kernels/gpu/arguments.hpp"
#include "kernels/gpu/thread_order.hpp"
#include "kernels/reductions.hpp"

namespace ropewalk::detail {

/// The mapping for the commonest calls. A group of lanes holds a head in its registers, one unit in
/// each lane, so every byte is read once and a reduction is a few shuffles. A thread takes the same
/// unit of `Heads` heads.
template <class V, int Heads>
class ChannelKernel {
 public:
  ChannelKernel(const Plan& plan, const ThreadOrder& order, std::int64_t first_token,
                std::uint32_t tokens)
      : threads_(order, plan.tensor_count, first_token, tokens),
        arguments_(plan, order.divisions) {}

  template <class Warp, class Report>
  ROPEWALK_FUNCTION void run(std::uint32_t thread, const Warp& warp, const Report& report) const {
    const Work<Int> work = threads_.find(
        thread, warp, [&](int i) -> const TensorThreads& { return arguments_.parts[i].division; });
    const bool is_good = write(work, warp);
    if (ROPEWALK_RARELY(!is_good) && !work.is_idle) {
      fill_with_nan(work);
      // Looking again spares every good token the registers and instructions of a Fault.
      if ((work.tensor | work.group | work.lane) == 0 && arguments_.reports)
        report(arguments_.status, work.token, arguments_.lookups.fault_of(work.token));
    }
  }

 private:
  using T = typename V::Element;
  using Int = typename V::Int;
  using Steps = TensorSteps<V>;
  using Angles = AnglesFor<V>;
  static constexpr int N = V::kPack;
  static constexpr bool kReduces = V::kNormalises;
  static constexpr bool kHasIdleThreads = kReduces || Heads > 1;

  /// A thread waits least if it starts all its loads at once. But one that takes several heads
  /// through a norm is short of registers, and those that it keeps free let more threads run.
  static constexpr bool kLoadsAtOnce = Heads == 1 || !kReduces;

  /// The heads of one thread. Only the first `live` are stored. The others repeat a head that
  /// exists, so that loads and arithmetic need no condition.
  struct OwnHeads {
    Int token;
    typename V::Slot slot;
    std::uint32_t head[Heads];
    int live;
    Elements<typename Steps::Source, Heads> sources;
    Elements<typename V::Packs, Heads> packs;
    Elements<float, Heads> scales;

    [[nodiscard]] ROPEWALK_FUNCTION Row<Int> row(int i) const { return {token, head[i], slot}; }
  };

  ROPEWALK_FUNCTION static OwnHeads heads_of(const Work<Int>& work, const TensorThreads& division) {
    OwnHeads own;
    own.token = work.token;
    own.live = 0;
    // No lambda: Clang 21 for AMD GPUs miscompiles one that captures the returned object.
    ROPEWALK_UNROLL
    for (int i = 0; i < Heads; ++i) {
      const std::uint32_t head = work.group + i * division.groups;
      const bool exists = !(kHasIdleThreads && work.is_idle) && (i == 0 || head < division.heads);
      own.head[i] = exists ? head : (i == 0 ? 0 : own.head[0]);
      own.live += exists ? 1 : 0;
    }
    return own;
  }

  /// Each thread fills as many channels as a unit has. A loop, even here, makes nvcc save registers
  /// by working out the addresses of the stores late, which costs a short call up to 18%.
  ROPEWALK_FUNCTION void fill_with_nan(const Work<Int>& work) const {
    // Nor may these addresses share any arithmetic with those of a good token.
    const std::uint32_t tensor = arch::kept(work.tensor);
    const std::uint32_t group = arch::kept(work.group);
    const std::uint32_t first = 2 * N * arch::kept(work.lane);
    Int token = work.token;
    if constexpr (sizeof(Int) == 4) token = arch::kept(token);
    const auto& part = arguments_.parts[tensor];
    ROPEWALK_UNROLL
    for (int i = 0; i < Heads; ++i) {
      const std::uint32_t head = group + i * part.division.groups;
      if (head >= arguments_.heads_to_fill[tensor]) return;
      store_nans<2 * N>(part.steps, token, head, first);
    }
  }

  ROPEWALK_FUNCTION static void locate_sources(const Steps& steps, const Unit& unit,
                                               OwnHeads& own) {
    repeat<Heads>([&](int i) { own.sources.at[i] = steps.source_of(own.row(i), unit); });
  }

  ROPEWALK_FUNCTION static void load(const Steps& steps, OwnHeads& own) {
    repeat<Heads>([&](int i) { own.packs.at[i] = steps.load(own.sources.at[i]); });
    repeat<Heads>([&](int i) { own.scales.at[i] = steps.load_scale(own.row(i)); });
  }

  ROPEWALK_FUNCTION static void store(const Steps& steps, const Unit& unit, const OwnHeads& own) {
    const unsigned to = steps.destinations(own.slot, unit);
    repeat<Heads>([&](int i) {
      if (i < own.live) steps.store(own.row(i), to, unit, own.packs.at[i], own.scales.at[i]);
    });
  }

  template <class Warp>
  ROPEWALK_FUNCTION bool write(const Work<Int>& work, const Warp& warp) const {
    const auto& [positions, slots] = arguments_.lookups;
    const Angles& angles = arguments_.angles;
    const Steps& steps = arguments_.parts[work.tensor].steps;
    const TensorThreads& division = arguments_.parts[work.tensor].division;
    const bool has_unit = !kReduces || work.lane < steps.units().count();
    const Unit unit = steps.units().at(has_unit ? work.lane : 0, angles.interleaved);
    OwnHeads own = heads_of(work, division);
    locate_sources(steps, unit, own);

    // Reading before the wait helps only a call's first threads, so large calls simply wait.
    const bool waits_late = Heads == 1 && arguments_.overlap == Overlap::early_loads;
    typename LookupsFor<V>::Fetched indices;
    if (waits_late) {
      indices = arguments_.lookups.fetch(work.token);
    } else {
      arguments_.wait_if_overlapped();
      // The longest chains of dependent loads start first.
      indices = arguments_.lookups.fetch(work.token);
      load(steps, own);
    }
    [[maybe_unused]] RawReals<T, N> weights;
    if constexpr (kReduces && kLoadsAtOnce) {
      if (steps.is_normalised()) weights = steps.norm().load_weights(unit);
    }

    // A bad token goes on with row 0 and stores nothing. Were it to leave here, the compiler would
    // move the loads above to after this test, which waits for the position.
    typename LookupsFor<V>::Positions::Resolved position;
    bool is_good = !positions.resolve(work.token, indices.position, position);
    if (V::kAngles != AngleAxis::computed && !is_good) position = {};
    [[maybe_unused]] typename Angles::Fetched fetched_angles;
    if constexpr (V::kRotates && kLoadsAtOnce) {
      if (unit.rotates) fetched_angles = angles.fetch(position, unit);
    }
    // Only a short call takes its sequence from the position, which costs registers.
    is_good &= !slots.resolve(work.token, indices.slot, maybe<Heads == 1>(position), own.slot);
    if (!is_good || !has_unit) own.live = 0;
    // One head's addresses are best worked out now, while the loads are under way.
    [[maybe_unused]] typename Steps::Outputs outputs;
    if constexpr (Heads == 1) outputs = steps.outputs_of(own.row(0));
    [[maybe_unused]] const unsigned to = own.live > 0 ? steps.destinations(own.slot, unit) : 0;
    if (waits_late) {
      arguments_.wait_for_kernel_before();
      load(steps, own);
    }

    take_steps(
        steps, {steps.is_normalised(), unit.rotates, angles.interleaved}, own.packs,
        [&](const auto& norm, auto& packs) ROPEWALK_INLINED {
          if constexpr (!kLoadsAtOnce) weights = norm.load_weights(unit);
          normalise(steps, warp, division.lanes.value(), weights, packs);
        },
        [&]() ROPEWALK_INLINED {
          return angles.turn(kLoadsAtOnce ? fetched_angles : angles.fetch(position, unit));
        });
    if constexpr (Heads == 1) {
      steps.store(outputs, to, unit, own.packs.at[0], own.scales.at[0]);
    } else {
      store(steps, unit, own);
    }
    return is_good;
  }

  /// Every lane of the warp must call this.
  template <class Warp, class Packs>
  ROPEWALK_FUNCTION static void normalise(const Steps& steps, const Warp& warp, std::uint32_t lanes,
                                          const RawReals<T, N>& weights, Packs& packs) {
    Elements<Two<Real<T>>, Heads> squares;
    repeat<Heads>([&](int i) { squares.at[i] = NormStep<V>::squares_of(packs.at[i]); });
    auto factors = sum_over_packs(warp, lanes, steps.units(), squares);
    repeat<Heads>([&](int i) { factors.at[i] = steps.norm().factor(factors.at[i]); });
    const auto gains = steps.norm().gains(weights);
    repeat<Heads>(
        [&](int i) { packs.at[i] = normalised<T, N>(packs.at[i], factors.at[i], gains); });
  }

  ThreadFinder<Int, Arguments<V, TensorThreads>::kTensors, (Heads > 1)> threads_;
  Arguments<V, TensorThreads> arguments_;
};

}  // namespace ropewalk::detail
