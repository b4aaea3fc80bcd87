#pragma once

#include "ropewalk/detail/arch/portable_launch.hpp"

#ifdef KOKKOS_ENABLE_CUDA
#include "ropewalk/detail/arch/cuda_launch.hpp"
#include "ropewalk/detail/arch/cuda_overlap.hpp"
#endif

// `gpu_backend` launches kernels on the default execution space.
namespace ropewalk::detail {
#ifdef KOKKOS_ENABLE_CUDA
namespace gpu_backend = cuda;
#else
namespace gpu_backend = portable;
#endif
}  // namespace ropewalk::detail
