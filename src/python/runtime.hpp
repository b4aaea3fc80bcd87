#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ropewalk/detail/arguments.hpp"
#include "ropewalk/status.hpp"

// Kokkos, as a Python process needs it: started at the first call, and stopped at exit.
// Nothing here locks, so a caller holds a Turn.
namespace ropewalk::python {

/// Where a call's arrays are.
struct Place {
  int gpu = -1;  ///< Negative for the CPU.
  std::uintptr_t stream = 0;
  std::vector<std::uintptr_t> other_streams{};  ///< Those of some arrays. The call joins them too.
  bool has_unknown_stream = false;              ///< So the call has to end before it returns.

  [[nodiscard]] bool is_gpu() const { return gpu >= 0; }
};

using Launch = std::function<void(const detail::Instance& on, Status* status)>;

/// On a GPU, first throws IndexError if an earlier call has met a bad index.
void run(const Place& place, const Launch& launch);

/// The same, for a launch that waits for its stream.
void run_blocking(const char* operation, const Place& place, const Launch& launch);

/// Empty parallel_fors, which the host's cost of a call is measured against.
void launch_nothing(const Place& place, int times);

/// Waits for the GPU, if it was used, and throws IndexError if a call has met a bad index.
void check();

struct GpuCopy;

/// Words that kernels read: on the host, and from their first use there on the GPU too.
struct SharedWords {
  std::vector<std::uint64_t> on_host;
  std::shared_ptr<GpuCopy> on_gpu{};
};

/// The words as `rows` rows. Call this inside run(). A CUDA graph that is being captured keeps
/// them.
detail::Array use_words(SharedWords& words, std::int64_t rows, const Place& place);

/// Before a fork. GNU OpenMP's child would wait for the threads of its parent's pool.
void release_host_threads();

/// In the child of a fork, which can neither use nor release its parent's CUDA objects.
void forget_gpu();

/// Refuses the calling thread's later calls.
void stop_this_thread();

void stop();

std::string kokkos_configuration();

}  // namespace ropewalk::python
