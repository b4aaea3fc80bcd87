#pragma once

#include <Kokkos_Core.hpp>

#ifdef KOKKOS_ENABLE_CUDA
#include <stdexcept>
#include <string>
#include <vector>

#include "fixtures/fixture.hpp"

namespace ropewalk::perf {

inline void require_success(cudaError_t result) {
  if (result != cudaSuccess)
    throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(result));
}

/// Seconds for each replay of a graph of `calls`. Replays follow each other with no gap for the
/// host.
inline std::vector<double> time_graph(cudaStream_t stream, const std::vector<Work>& calls,
                                      int samples) {
  calls.front()();  // Kokkos's one-time set-up of a kernel cannot be captured.
  cudaGraph_t graph{};
  cudaGraphExec_t replay{};
  require_success(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (const Work& call : calls) call();
  require_success(cudaStreamEndCapture(stream, &graph));
  require_success(cudaGraphInstantiate(&replay, graph));

  std::vector<cudaEvent_t> events(samples + 1);
  for (cudaEvent_t& event : events) require_success(cudaEventCreate(&event));
  require_success(cudaGraphLaunch(replay, stream));
  for (cudaEvent_t event : events) {
    require_success(cudaGraphLaunch(replay, stream));
    require_success(cudaEventRecord(event, stream));
  }
  require_success(cudaStreamSynchronize(stream));

  std::vector<double> seconds;
  for (int sample = 0; sample < samples; ++sample) {
    float milliseconds = 0;
    require_success(cudaEventElapsedTime(&milliseconds, events[sample], events[sample + 1]));
    seconds.push_back(milliseconds * 1e-3);
  }
  for (cudaEvent_t event : events) cudaEventDestroy(event);
  cudaGraphExecDestroy(replay);
  cudaGraphDestroy(graph);
  return seconds;
}

}  // namespace ropewalk::perf
#endif
