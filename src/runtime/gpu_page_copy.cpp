#include "kernels/gpu/page_copy_kernel.hpp"
#include "runtime/kokkos_gpu.hpp"

namespace ropewalk::detail {

void PageCopyKernels::launch(const GpuSpace& exec, const std::string& label, const PageCopy& copy) {
  const KokkosGpu gpu{exec, label, copy.overlap};
  const PageCopyKernel kernel(copy, gpu.size());
  gpu.for_each_team<PageCopyKernel::kBounds>(kernel.league(), kernel);
}

void PageCopyKernels::warm_up(const GpuSpace& exec) { warm_up_this_object(exec); }

}  // namespace ropewalk::detail
