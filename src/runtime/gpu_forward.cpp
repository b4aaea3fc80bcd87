// Compiled once for each ROPEWALK_ELEMENT and ROPEWALK_OBJECT.
#include "kernels/gpu/dispatch.hpp"
#include "runtime/kokkos_gpu.hpp"

namespace ropewalk::detail {

template <class T, Object O>
void ForwardKernels<T, O>::launch(const GpuSpace& exec, const std::string& label, Plan& plan,
                                  std::size_t entry) {
  launch_entry<T, O>(KokkosGpu{exec, label, plan.overlap}, plan, entry);
}

template <class T, Object O>
void ForwardKernels<T, O>::warm_up(const GpuSpace& exec) {
  warm_up_this_object(exec);
}

template struct ForwardKernels<ROPEWALK_ELEMENT, Object::ROPEWALK_OBJECT>;

}  // namespace ropewalk::detail
