#pragma once

#include "kernels/angles.hpp"
#include "kernels/lookups.hpp"
#include "kernels/tensor_steps.hpp"

namespace ropewalk::detail {

/// What every GPU kernel is given. A GPU waits for each line of 256 bytes of its arguments that it
/// reads, which is much of a short call's time. So a variant has only the members that it uses.
/// `Layout` says how a tensor's work is divided among threads.
template <class V, class Layout>
struct Arguments {
  /// Only a call that both rotates and writes a cache has more than two.
  static constexpr int kTensors = V::kHasCache && V::kRotates ? kMaxTensors : 2;

  struct Part {
    TensorSteps<V> steps;
    Layout division;
  };

  template <class Planned>
  Arguments(const Plan& plan, const Planned* divisions)
      : angles(plan.rotation), lookups(plan), status(plan.status) {
    for (int i = 0; i < kTensors && i < plan.tensor_count; ++i) {
      parts[i] = {TensorSteps<V>(plan.tensors[i]), divisions[i]};
    }
  }

  Part parts[kTensors];
  AnglesFor<V> angles;
  LookupsFor<V> lookups;
  BadIndices* status;
};

}  // namespace ropewalk::detail
