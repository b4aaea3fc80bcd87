#pragma once

#include <cuda_runtime.h>

#include <memory>

#include "python/runtime.hpp"

// The GPU's copies of SharedWords.
namespace ropewalk::python {

struct GpuCopy {
  void* data = nullptr;
  unsigned long long last_capture = 0;  ///< Whose graph already keeps it.
  GpuCopy* next_dropped = nullptr;
};

/// Waits for `stream`, which is not being captured.
std::shared_ptr<GpuCopy> upload(const std::vector<std::uint64_t>& words, cudaStream_t stream);

/// If `stream` is being captured, its graph and those made from it keep the copy.
void share_with_capture(const std::shared_ptr<GpuCopy>& copy, cudaStream_t stream);

/// Freeing waits for the GPU, which may still be reading a copy. So dropped ones are collected, and
/// freed together.
int dropped_copies();
void free_dropped_copies();

}  // namespace ropewalk::python
