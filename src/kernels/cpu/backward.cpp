// Compiled once for each ROPEWALK_INSTRUCTION_SET but AVX-512.
#include "kernels/cpu/backward.hpp"

#include "kernels/angles.hpp"
#include "kernels/backward_steps.hpp"
#include "kernels/cpu/own_variant.hpp"
#include "plan/types.hpp"

namespace ropewalk::detail {
namespace {

struct OneLane {
  static std::uint32_t lane() { return 0; }
  static std::uint32_t count() { return 1; }

  template <class Values>
  static void sum(Values& /*already whole*/) {}
};

template <class T, int N>
__attribute__((flatten)) void run_slice(const Backward& backward,
                                        const Lookups<std::int64_t>& lookups, std::int64_t slice) {
  using V = OwnVariant<T, N, AngleAxis::any, CacheAxis::none, StepAxis::extended, false, true>;
  const AnglesFor<V> angles(backward.plan.rotation);
  const std::int64_t first = backward.plan.tokens * slice / backward.slices;
  const std::int64_t end = backward.plan.tokens * (slice + 1) / backward.slices;
  for (int part = 0; part < backward.parts(); ++part) {
    const BackwardSteps<V> steps(backward, part);
    for (std::uint32_t span = 0; span < steps.spans; ++span) {
      steps.clear(OneLane{}, angles.interleaved, slice, span);
    }
    for (std::int64_t token = first; token < end; ++token) {
      Lookups<std::int64_t>::Found found;
      if (lookups.find(token, found)) continue;
      for (std::uint32_t span = 0; span < steps.spans; ++span) {
        steps.run(OneLane{}, angles, found.position, token, slice, span, true);
      }
    }
  }
}

}  // namespace

template <>
BackwardSlice choose_backward_slice<kSet>(Backward& backward, int widest) {
  return visit_element(backward.plan.type, [&]<class T>(T /*element*/) -> BackwardSlice {
    if constexpr (sizeof(T) > 1) {
      constexpr int pack = kRowPack<T>;
      use_pack(backward, widest >= pack ? pack : 1, Alignment::free);
      return widest >= pack ? run_slice<T, pack> : run_slice<T, 1>;
    } else {
      return nullptr;
    }
  });
}

}  // namespace ropewalk::detail
