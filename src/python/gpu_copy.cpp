#include "python/gpu_copy.hpp"

#include <atomic>

#include "python/cuda_scopes.hpp"

namespace ropewalk::python {
namespace {

// A graph drops its copies on a thread of CUDA's, which may neither call CUDA nor wait for a lock.
std::atomic<GpuCopy*> last_dropped = nullptr;
std::atomic<int> dropped_count = 0;

void drop(GpuCopy* copy) {
  copy->next_dropped = last_dropped;
  while (!last_dropped.compare_exchange_weak(copy->next_dropped, copy)) {
  }
  ++dropped_count;
}

}  // namespace

std::shared_ptr<GpuCopy> upload(const std::vector<std::uint64_t>& words, cudaStream_t stream) {
  const BesideCaptures relaxed;
  const std::size_t size = words.size() * sizeof(std::uint64_t);
  std::shared_ptr<GpuCopy> copy(new GpuCopy, drop);
  require_success(cudaMalloc(&copy->data, size));
  require_success(cudaMemcpyAsync(copy->data, words.data(), size, cudaMemcpyHostToDevice, stream));
  require_success(cudaStreamSynchronize(stream));
  return copy;
}

void share_with_capture(const std::shared_ptr<GpuCopy>& copy, cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  unsigned long long capture = 0;
  cudaGraph_t graph{};
  require_success(cudaStreamGetCaptureInfo(stream, &status, &capture, &graph));
  if (status != cudaStreamCaptureStatusActive || capture == copy->last_capture) return;
  cudaUserObject_t share{};
  require_success(cudaUserObjectCreate(&share, new std::shared_ptr<GpuCopy>(copy), 1,
                                       cudaUserObjectNoDestructorSync));
  require_success(cudaGraphRetainUserObject(graph, share, 1, cudaGraphUserObjectMove));
  copy->last_capture = capture;
}

int dropped_copies() { return dropped_count; }

void free_dropped_copies() {
  const BesideCaptures relaxed;
  for (GpuCopy* next = last_dropped.exchange(nullptr); next != nullptr; --dropped_count) {
    const std::unique_ptr<GpuCopy> copy(next);
    next = copy->next_dropped;
    cudaFree(copy->data);
  }
}

}  // namespace ropewalk::python
