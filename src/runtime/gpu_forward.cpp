// Compiled once for each ROPEWALK_ELEMENT and ROPEWALK_MAPPING.
#include "kernels/gpu/dispatch.hpp"
#include "runtime/kokkos_gpu.hpp"

namespace ropewalk::detail {

template <class T, Mapping M>
void ForwardKernels<T, M>::launch(const GpuSpace& exec, const std::string& label, Plan& plan,
                                  std::size_t entry) {
  launch_entry<T, M>(KokkosGpu{exec, label, plan.overlap}, plan, entry);
}

template <class T, Mapping M>
void ForwardKernels<T, M>::warm_up(const GpuSpace& exec) {
  warm_up_this_object(exec);
}

template struct ForwardKernels<ROPEWALK_ELEMENT, Mapping::ROPEWALK_MAPPING>;

}  // namespace ropewalk::detail
