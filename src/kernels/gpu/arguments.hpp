#pragma once

#include "kernels/angles.hpp"
#include "kernels/gpu/gpu_size.hpp"
#include "kernels/gpu/nan_fill.hpp"
#include "kernels/lookups.hpp"
#include "kernels/take_steps.hpp"

namespace ropewalk::detail {

/// What every GPU kernel is given. A GPU waits for each line of 64 bytes of its arguments that it
/// reads, which is much of a short call's time. So a variant has only the members that it uses.
/// `Layout` says how a tensor's work is divided among threads, and a thread finds R pairs' angles
/// at a time.
template <class V, class Layout, int R = V::kPack>
struct Arguments {
  /// Only a call that both rotates and writes a cache is given more than two tensors.
  static constexpr bool kMayHaveMore = V::kHasCache && V::kRotates && !V::kShifts;
  static constexpr bool kTakesOne = kTensorsOfALaunch < kMaxTensors && sizeof(typename V::Int) == 8;
  static constexpr int kTensors = kTakesOne ? 1 : (kMayHaveMore ? kTensorsOfALaunch : 2);

  struct Part {
    TensorSteps<V> steps;
    Layout division;
  };

  Arguments(const Plan& plan, const Layout* divisions)
      : overlap(plan.overlap),
        rewrites_cache(plan.rewrites_cache),
        reports(plan.reports),
        lookups(plan),
        angles(plan.rotation),
        status(plan.status) {
    for (int i = 0; i < kTensors && i < plan.tensor_count; ++i) {
      parts[i] = {TensorSteps<V>(plan.tensors[i]), divisions[i]};
      heads_to_fill[i] = heads_to_fill_with_nan(plan, plan.tensors[i]);
    }
  }

  /// An attention kernel that starts early may read old tokens before it waits.
  ROPEWALK_FUNCTION void wait_for_kernel_before() const {
    arch::wait_for_kernel_before(!(V::kHasCache && rewrites_cache));
  }

  ROPEWALK_FUNCTION void wait_if_overlapped() const {
    if (overlap != Overlap::off) wait_for_kernel_before();
  }

  /// One thread calls this for a token that has a bad index.
  template <class Report>
  ROPEWALK_FUNCTION void skip(typename V::Int token, const Fault& fault,
                              const Report& report) const {
    if (reports) report(status, token, fault);
    ROPEWALK_NO_UNROLL
    for (int i = 0; i < kTensors; ++i)
      fill_heads_with_nan(parts[i].steps, token, 0, heads_to_fill[i]);
  }

  Overlap overlap;
  bool rewrites_cache;
  bool reports;
  LookupsFor<V> lookups;
  AnglesFor<V, R> angles;
  Part parts[kTensors];
  BadIndices* status;
  std::uint32_t heads_to_fill[kTensors] = {};
};

}  // namespace ropewalk::detail
