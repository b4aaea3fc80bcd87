#pragma once

#include "kernels/tensor_steps.hpp"
#include "ropewalk/detail/steps/rotate.hpp"

namespace ropewalk::detail {

template <class T>
struct StepsToTake {
  bool normalises;
  bool rotates;
  bool interleaved;
  bool scales = false;
  Real<T> position_factor = 1;
};

/// The order of the steps between a load and a store, for a unit in registers, or for the same unit
/// of several heads. Each step rounds to T, so a fused call has the bits of the separate ones. A
/// norm needs its whole head, so the mapping gives normalise(norm, packs). A team takes a step
/// ahead, in scratch memory, where the next one needs its result from other lanes.
template <class V, class Packs, class Normalise, class TurnOf, class T = typename V::Element>
ROPEWALK_FUNCTION void take_steps([[maybe_unused]] const TensorSteps<V>& steps,
                                  [[maybe_unused]] const StepsToTake<T>& wanted,
                                  [[maybe_unused]] Packs& packs,
                                  [[maybe_unused]] const Normalise& normalise,
                                  [[maybe_unused]] const TurnOf& turn_of) {
  if constexpr (V::kNormalises) {
    if (wanted.normalises) normalise(steps.norm(), packs);
  }
  if constexpr (V::kRotates) {
    if (wanted.rotates) packs = rotate<T, V::kPack>(packs, turn_of(), wanted.interleaved);
  }
  if constexpr (V::kExtends) {
    if (wanted.scales) packs = multiplied<T, V::kPack>(packs, wanted.position_factor);
  }
}

}  // namespace ropewalk::detail
