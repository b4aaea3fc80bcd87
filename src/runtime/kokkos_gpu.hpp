#pragma once

#include <Kokkos_Core.hpp>
#include <string>

#include "plan/backward.hpp"
#include "plan/page_copy.hpp"
#include "plan/plan.hpp"

namespace ropewalk::detail {

/// Defined once for each element type, in an object file of its own, so that they build in
/// parallel.
template <class T>
struct GpuKernels {
  static void launch(const Kokkos::DefaultExecutionSpace& exec, const std::string& label,
                     Plan& plan);
  static void launch(const Kokkos::DefaultExecutionSpace& exec, const std::string& label,
                     Backward& backward);
  static void warm_up(const Kokkos::DefaultExecutionSpace& exec);
};

/// Defined with the kernels for bytes, so that their warm_up loads it too.
void launch_page_copy(const Kokkos::DefaultExecutionSpace& exec, const std::string& label,
                      PageCopy& copy);

}  // namespace ropewalk::detail
