#pragma once

#include <cstddef>
#include <memory>

#include "python/runtime.hpp"

namespace ropewalk::python {

/// Kokkos instances for PyTorch's streams, on the one GPU that Kokkos started on.
class Gpu {
 public:
  virtual ~Gpu() = default;
  virtual void run(const Place& place, const Launch& launch) = 0;
  virtual void check() = 0;

  /// Works during a capture too. The copy is never freed.
  virtual void* upload(const void* bytes, std::size_t size) = 0;
};

/// Throws if the GPU cannot be set up now, or if this build has no CUDA.
void require_gpu_can_start(const Place& place);

/// The device that Kokkos should start on; negative if it has none.
int gpu_for_kokkos(const Place& first_call);

std::unique_ptr<Gpu> make_gpu();

/// When the result is destroyed, the device that is current now is current again.
std::shared_ptr<void> restore_device_afterwards();

bool is_cuda_healthy();

}  // namespace ropewalk::python
