#pragma once

#include "ropewalk/detail/arch/portable.hpp"

#if defined(__CUDA_ARCH__)
#include "ropewalk/detail/arch/cuda.hpp"
#elif defined(__HIP_DEVICE_COMPILE__)
#include "ropewalk/detail/arch/hip.hpp"
#endif

// `arch` is the backend that the code is being compiled for.
namespace ropewalk::detail {
#if defined(__CUDA_ARCH__)
namespace arch = cuda;
#elif defined(__HIP_DEVICE_COMPILE__)
namespace arch = hip;
#else
namespace arch = portable;
#endif
}  // namespace ropewalk::detail
