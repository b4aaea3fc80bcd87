#pragma once

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <array>
#include <cstddef>

#include "arch/portable_launch.hpp"

// Programmatic dependent launch. Kokkos has no switch for it, but while a stream is captured into a
// graph, the edge to the next kernel can be changed before a plain parallel_for adds that kernel.
namespace ropewalk::detail::cuda {

#if CUDART_VERSION >= 12030 && defined(__CUDA_ARCH_LIST__)
/// Code for a GPU before sm_90 also runs on a later one, and would not wait there. So a build that
/// has such code needs to have this GPU's own as well.
inline bool kernels_can_wait(const Kokkos::Cuda& exec) {
  constexpr std::array compiled{__CUDA_ARCH_LIST__};
  const int own = 100 * exec.cuda_device_prop().major + 10 * exec.cuda_device_prop().minor;
  return std::ranges::min(compiled) >= 900 || (own >= 900 && std::ranges::count(compiled, own) > 0);
}

/// A failure only costs the overlap, so the caller is not to find it as the thread's last error.
inline bool succeeded(cudaError_t result) {
  if (result != cudaSuccess) cudaGetLastError();
  return result == cudaSuccess;
}

/// The node that the stream's next one will follow, if that is a single kernel.
inline cudaGraphNode_t captured_kernel_before(cudaStream_t stream) {
#if CUDART_VERSION < 13000
  const auto cudaStreamGetCaptureInfo = cudaStreamGetCaptureInfo_v3;
#endif
  cudaStreamCaptureStatus status{};
  const cudaGraphNode_t* nodes = nullptr;
  const cudaGraphEdgeData* edges = nullptr;
  std::size_t count = 0;
  cudaGraphNodeType type{};
  const bool follows_a_kernel = succeeded(cudaStreamGetCaptureInfo(
                                    stream, &status, nullptr, nullptr, &nodes, &edges, &count)) &&
                                status == cudaStreamCaptureStatusActive && count == 1 &&
                                succeeded(cudaGraphNodeGetType(nodes[0], &type)) &&
                                type == cudaGraphNodeTypeKernel;
  return follows_a_kernel ? nodes[0] : nullptr;
}

inline void follow(cudaStream_t stream, cudaGraphNode_t node, const cudaGraphEdgeData& edge) {
#if CUDART_VERSION < 13000
  const auto cudaStreamUpdateCaptureDependencies = cudaStreamUpdateCaptureDependencies_v2;
#endif
  succeeded(cudaStreamUpdateCaptureDependencies(stream, &node, &edge, 1,
                                                cudaStreamSetCaptureDependencies));
}

inline bool can_overlap(const Kokkos::Cuda& exec) {
  return kernels_can_wait(exec) && captured_kernel_before(exec.cuda_stream()) != nullptr;
}

/// Only if can_overlap(). launch() adds one kernel, which must call arch::wait_for_kernel_before().
template <class Launch>
void launch_overlapped(const Kokkos::Cuda& exec, const Launch& launch) {
  const cudaStream_t stream = exec.cuda_stream();
  const cudaGraphNode_t before = captured_kernel_before(stream);
  if (before == nullptr) return launch();
  cudaGraphEdgeData edge{};
  edge.from_port = cudaGraphKernelNodePortProgrammatic;
  edge.type = cudaGraphDependencyTypeProgrammatic;
  follow(stream, before, edge);
  try {
    launch();
  } catch (...) {
    // The caller's next kernel would not wait.
    follow(stream, before, {});
    throw;
  }
}
#else
using portable::can_overlap;
using portable::launch_overlapped;
#endif

}  // namespace ropewalk::detail::cuda
