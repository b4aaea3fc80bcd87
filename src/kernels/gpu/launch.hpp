#pragma once

#include <algorithm>
#include <type_traits>

#include "kernels/gpu/choice.hpp"
#include "kernels/gpu/team_order.hpp"
#include "plan/types.hpp"

namespace ropewalk::detail {

/// Calls visit(object) with a constant for each that has kernels for T.
template <class T, class Visit>
void for_each_object(const Visit& visit) {
  const auto visit_if_it_has = [&]<Object O>() {
    if constexpr (has_kernels(sizeof(T), O)) visit(std::integral_constant<Object, O>{});
  };
  visit_if_it_has.template operator()<Object::channels>();
  visit_if_it_has.template operator()<Object::tiles>();
  visit_if_it_has.template operator()<Object::teams>();
  visit_if_it_has.template operator()<Object::looping_teams>();
}

/// Chooses a kernel, completes the plan with what follows from that, and calls launch(T{}, object,
/// entry). The first two are constants, which say where the kernel's code is.
template <class Launch>
void launch_one_kernel(Plan& plan, const GpuSize& gpu, const Launch& launch) {
  const KernelChoice choice = choose_kernel(plan, gpu);
  plan.overlap = choice.overlap;
  for (Tensor& tensor : tensors_of(plan))
    tensor.evict_first = {choice.evicts_first, choice.evicts_first, choice.evicts_first};
  visit_element(plan.type, [&]<class T>(T element) {
    for_each_object<T>([&](auto object) {
      if (object_of(kKernels[choice.entry]) == object()) launch(element, object, choice.entry);
    });
  });
}

/// The same for as many tensors at a time as a launch takes. It uses up the plan.
template <class Launch>
void launch_chosen_kernel(Plan& plan, const GpuSize& gpu, const Launch& launch) {
  fold_wide_heads(plan);
  for (int left = plan.tensor_count; left > 0; plan.reports = false) {
    plan.tensor_count = std::min(left, gpu.tensors_of_a_launch);
    if (gpu.tensors_of_a_launch < kMaxTensors &&
        kKernels[choose_kernel(plan, gpu).entry].pack_bytes == 0)
      plan.tensor_count = 1;
    launch_one_kernel(plan, gpu, launch);
    left -= plan.tensor_count;
    std::copy_n(plan.tensors + plan.tensor_count, left, plan.tensors);
  }
}

}  // namespace ropewalk::detail
