// Compiled once for each ROPEWALK_ELEMENT.
#include "kernels/gpu/backward_dispatch.hpp"
#include "runtime/kokkos_gpu.hpp"

namespace ropewalk::detail {

template <class T>
void BackwardKernels<T>::launch(const GpuSpace& exec, const std::string& label,
                                Backward& backward) {
  launch_backward<T>(KokkosGpu{exec, label, backward.plan.overlap}, backward);
}

template <class T>
void BackwardKernels<T>::warm_up(const GpuSpace& exec) {
  warm_up_this_object(exec);
}

template struct BackwardKernels<ROPEWALK_ELEMENT>;

}  // namespace ropewalk::detail
