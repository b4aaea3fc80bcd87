#pragma once

#include "arch/portable_launch.hpp"

#if defined(KOKKOS_ENABLE_CUDA)
#include "arch/cuda_launch.hpp"
#include "arch/cuda_overlap.hpp"
#elif defined(KOKKOS_ENABLE_HIP)
#include "arch/hip_launch.hpp"
#endif

// `gpu_backend` launches kernels on the default execution space.
namespace ropewalk::detail {
#if defined(KOKKOS_ENABLE_CUDA)
namespace gpu_backend = cuda;
#elif defined(KOKKOS_ENABLE_HIP)
namespace gpu_backend = hip;
#else
namespace gpu_backend = portable;
#endif
}  // namespace ropewalk::detail
