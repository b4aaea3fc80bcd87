// Compiled once for each ROPEWALK_INSTRUCTION_SET but AVX-512.
#include "kernels/cpu/backward.hpp"

#include "kernels/backward_steps.hpp"
#include "kernels/cpu/own_variant.hpp"
#include "kernels/cpu/turns.hpp"
#include "plan/types.hpp"

namespace ropewalk::detail {
namespace {

struct OnlyLane {
  static std::uint32_t lane() { return 0; }
  static std::uint32_t count() { return 1; }

  template <class Values>
  static void sum(Values& /*already whole*/) {}
};

template <class E, int N>
struct CalledAngles {
  const Rotation& rotation;
  bool interleaved;

  template <class Position>
  [[nodiscard]] Turn<E, N> fetch(const Position& position, const Unit& unit) const {
    return turn_at<E, N>(rotation, position, unit);
  }
  static Turn<E, N> turn(const Turn<E, N>& fetched) { return fetched; }
};

template <class T, int N>
__attribute__((flatten)) void run_slice(const Backward& backward,
                                        const Lookups<std::int64_t>& lookups, std::int64_t slice) {
  using V = OwnVariant<T, N, AngleAxis::any, CacheAxis::none, StepAxis::extended, false, true>;
  const CalledAngles<Real<T>, N> angles{backward.plan.rotation, backward.plan.rotation.interleaved};
  const std::int64_t first = backward.plan.tokens * slice / backward.slices;
  const std::int64_t end = backward.plan.tokens * (slice + 1) / backward.slices;
  for (int part = 0; part < backward.parts(); ++part) {
    const BackwardSteps<V> steps(backward, part);
    for (std::uint32_t vector = 0; vector < steps.vectors; ++vector) {
      steps.clear(OnlyLane{}, angles.interleaved, slice, vector);
    }
    for (std::int64_t token = first; token < end; ++token) {
      Lookups<std::int64_t>::Found found;
      if (lookups.find(token, found)) continue;
      for (std::uint32_t vector = 0; vector < steps.vectors; ++vector) {
        steps.run(OnlyLane{}, angles, found.position, token, slice, vector, true);
      }
    }
  }
}

}  // namespace

template <>
BackwardSlice choose_backward_slice<kSet>(Backward& backward, int widest) {
  return visit_element(backward.plan.type, [&]<class T>(T /*element*/) -> BackwardSlice {
    if constexpr (sizeof(T) > 1) {
      constexpr int pack = kGeneralPack<T>;
      use_pack(backward, widest >= pack ? pack : 1, Alignment::free);
      return widest >= pack ? run_slice<T, pack> : run_slice<T, 1>;
    } else {
      return nullptr;
    }
  });
}

}  // namespace ropewalk::detail
