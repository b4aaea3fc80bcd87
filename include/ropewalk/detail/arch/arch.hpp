#pragma once

#include "ropewalk/detail/arch/portable.hpp"

#ifdef __CUDA_ARCH__
#include "ropewalk/detail/arch/cuda.hpp"
#endif

// `arch` is the backend that the code is being compiled for.
namespace ropewalk::detail {
#ifdef __CUDA_ARCH__
namespace arch = cuda;
#else
namespace arch = portable;
#endif
}  // namespace ropewalk::detail
