#pragma once

#include <cstddef>

#include "kernels/gpu/gpu_size.hpp"
#include "plan/plan.hpp"

namespace ropewalk::test {

/// What a test can set and see of the emulated GPU.
struct Emulation {
  detail::GpuSize gpu;
  detail::Plan last_plan{};  ///< As the choice of a kernel got it.
  std::size_t last_entry = 0;
  std::size_t last_backward_entry = 0;
};

/// Its GPU starts as the environment describes it.
Emulation& emulation();

}  // namespace ropewalk::test
