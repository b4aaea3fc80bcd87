#pragma once

#include <type_traits>

#include "kernels/gpu/choice.hpp"
#include "plan/types.hpp"

namespace ropewalk::detail {

/// Calls visit(mapping) with a constant for each mapping that has kernels for T.
template <class T, class Visit>
void for_each_mapping(const Visit& visit) {
  const auto visit_if_it_has = [&]<Mapping M>() {
    if constexpr (has_kernels(sizeof(T), M)) visit(std::integral_constant<Mapping, M>{});
  };
  visit_if_it_has.template operator()<Mapping::channels>();
  visit_if_it_has.template operator()<Mapping::tiles>();
  visit_if_it_has.template operator()<Mapping::teams>();
}

/// Chooses a kernel, completes the plan with what follows from that, and calls launch(T{}, mapping,
/// entry). The element type and the mapping are constants, which name the object that has the code.
template <class Launch>
void launch_chosen_kernel(Plan& plan, const GpuSize& gpu, const Launch& launch) {
  const KernelChoice choice = choose_kernel(plan, gpu);
  plan.overlap = choice.overlap;
  for (Tensor& tensor : tensors_of(plan))
    tensor.evict_first = {choice.evicts_first, choice.evicts_first, choice.evicts_first};
  visit_element(plan.type, [&]<class T>(T element) {
    for_each_mapping<T>([&](auto mapping) {
      if (kKernels[choice.entry].mapping == mapping()) launch(element, mapping, choice.entry);
    });
  });
}

}  // namespace ropewalk::detail
