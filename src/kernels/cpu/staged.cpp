// Compiled once for each ROPEWALK_INSTRUCTION_SET but AVX-512.
#include "kernels/cpu/staged.hpp"

#include "kernels/cpu/own_variant.hpp"
#include "kernels/cpu/turns.hpp"
#include "kernels/staged/passes.hpp"
#include "plan/types.hpp"

namespace ropewalk::detail {
namespace {

using AllIndices = Lookups<std::int64_t>::Found;

struct TeamOfOne {
  static constexpr bool kIsAlone = true;

  static std::uint32_t team_rank() { return 0; }
  static std::uint32_t team_size() { return 1; }
  static bool can_leave(bool is_done) { return is_done; }
  static void team_barrier() {}
  static void warp_barrier() {}
  static void wait_for_copies() {}
};

template <class E>
struct TurnsOfAToken {
  const Rotation& rotation;
  const AllIndices& found;

  template <int N>
  [[nodiscard]] Turn<E, N> at(std::uint32_t /*token*/, const Unit& unit) const {
    return turn_at<E, N>(rotation, found.position, unit);
  }
};

template <class T, int N, StepAxis S>
__attribute__((noinline, flatten)) void run_steps(const Plan& plan, const CpuTensor& work,
                                                  std::int64_t token, const AllIndices& found) {
  using V = OwnVariant<T, N, angles_for(S), CacheAxis::any, S, false, true>;
  const TensorSteps<V> steps(work.tensor);
  const Staging staging = work.staging;
  ScratchLine lines[kCpuScratchBytes / sizeof(ScratchLine)];
  const StagedMemory<T, std::int64_t> scratch(lines, staging);
  scratch.token(0) = {.slot = steps.slot_of(token, found.slot),
                      .position_factor = steps.position_factor(found.position),
                      .is_live = true};
  if (!V::kReadsCache && token + 1 < plan.tokens && steps.has_contiguous_source()) {
    for (std::uint32_t head = 0; head < work.tensor.heads; ++head)
      cpu::prefetch(work.tensor.source[token + 1][head].data, staging.heads_pitch);
  }
  const TeamOfOne team;
  const Passes<V, TeamOfOne, TurnsOfAToken<Real<T>>> passes(
      {team, steps, staging, scratch, token, 1, {0, work.tensor.heads}}, {plan.rotation, found},
      plan.rotation.interleaved);
  passes.run(passes.start());
}

template <class T, int N>
auto steps_for(StepAxis steps) {
  if (steps == StepAxis::shift) return run_steps<T, N, StepAxis::shift>;
  if (steps == StepAxis::gather) return run_steps<T, N, StepAxis::gather>;
  return run_steps<T, N, StepAxis::extended>;
}

}  // namespace

template <>
void run_staged<kSet>(const Plan& plan, const CpuTensor& work, int widest, std::int64_t token,
                      const AllIndices& found) {
  visit_element(plan.type, [&]<class T>(T /*element*/) {
    if constexpr (sizeof(T) > 1) {
      constexpr int pack = kGeneralPack<T>;
      const auto run =
          widest >= pack ? steps_for<T, pack>(work.steps) : steps_for<T, 1>(work.steps);
      run(plan, work, token, found);
    }
  });
}

}  // namespace ropewalk::detail
