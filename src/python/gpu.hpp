#pragma once

#include <memory>

#include "python/runtime.hpp"

namespace ropewalk::python {

/// Runs calls on their arrays' streams, on the one GPU that Kokkos started on.
class Gpu {
 public:
  virtual ~Gpu() = default;
  virtual void run(const Place& place, const Launch& launch) = 0;
  virtual void check() = 0;

  /// Inside run(), and during a capture too.
  virtual void* address_of(SharedWords& words) = 0;

  /// Ends the thread that prints a bad index which no call has raised.
  virtual void stop_watching() = 0;
};

/// Throws if the GPU cannot be set up now, or if this build has no CUDA.
void require_gpu_can_start(const Place& place);

/// Whether this build has CUDA, but the machine has no driver, or no GPU that is new enough.
bool is_gpu_missing();

/// The calling thread's. It is 0 where none can be used, so that a call on it is refused.
int current_gpu();

bool is_capturing(const Place& place);

std::unique_ptr<Gpu> make_gpu();

/// While the result lives, Kokkos may start and allocate without spoiling another thread's capture.
/// Afterwards the device and the context that are current now are current again.
std::shared_ptr<void> set_up_beside_captures();

/// While the result lives, this thread may wait for a stream although another thread captures.
std::shared_ptr<void> wait_beside_captures();

bool is_cuda_healthy();

}  // namespace ropewalk::python
