#pragma once

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstddef>
#include <string>

#include "arch/launch.hpp"
#include "kernels/gpu/kernel_list.hpp"
#include "plan/backward.hpp"
#include "plan/page_copy.hpp"

// Each of these structs is defined in an object file of its own, so that they build in parallel.
namespace ropewalk::detail {

using GpuSpace = Kokkos::DefaultExecutionSpace;

inline GpuSize gpu_size(const GpuSpace& exec) {
  return {gpu_backend::kWarpSize, exec.concurrency(),
          std::min(kWidestTeam, gpu_backend::kMostTeamThreads),
          std::min(kMostScratchBytes, gpu_backend::most_scratch_bytes(exec)), kTensorsOfALaunch};
}

template <class T, Object O>
struct ForwardKernels {
  static void launch(const GpuSpace& exec, const std::string& label, Plan& plan, std::size_t entry);
  static void warm_up(const GpuSpace& exec);
};

template <class T>
struct BackwardKernels {
  static void launch(const GpuSpace& exec, const std::string& label, Backward& backward);
  static void warm_up(const GpuSpace& exec);
};

struct PageCopyKernels {
  static void launch(const GpuSpace& exec, const std::string& label, const PageCopy& copy);
  static void warm_up(const GpuSpace& exec);
};

}  // namespace ropewalk::detail
