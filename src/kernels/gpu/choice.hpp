#pragma once

#include <cstddef>

#include "kernels/gpu/kernel_list.hpp"

// Which kernel a call runs on a GPU. It depends on where the data lies and on the call's size.
namespace ropewalk::detail {

struct KernelChoice {
  std::size_t entry;  ///< Of kKernels.
  bool evicts_first;
  Overlap overlap;
};

KernelChoice choose_kernel(const Plan& plan, const GpuSize& gpu);

/// Leaving aside gaps and the inverse.
AngleAxis angles_needed(const Plan& plan, int pack);

}  // namespace ropewalk::detail
