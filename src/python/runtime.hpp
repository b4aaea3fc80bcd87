#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "ropewalk/detail/arguments.hpp"
#include "ropewalk/frequencies.hpp"
#include "ropewalk/status.hpp"

// Kokkos, as a Python process needs it: started at the first call, and stopped at exit.
// Nothing here locks, so a caller holds a Turn.
namespace ropewalk::python {

/// Where a call's arrays are.
struct Place {
  int gpu = -1;  ///< Negative for the CPU.
  std::uintptr_t stream = 0;

  [[nodiscard]] bool is_gpu() const { return gpu >= 0; }
};

using Launch = std::function<void(const detail::Instance& on, Status* status)>;

/// On a GPU, first throws IndexError if an earlier call has met a bad index.
void run(const Place& place, const Launch& launch);

/// Empty parallel_fors, which the host's cost of a call is measured against.
void launch_nothing(const Place& place, int times);

/// Waits for the GPU, if it was used, and throws IndexError if a call has met a bad index.
void check();

/// A number for these frequencies, which PyTorch's compiler can carry. It lasts until exit, since a
/// CUDA graph may hold their address.
std::int64_t keep_phase_steps(const std::vector<Frequencies>& sets);

/// Call this inside run().
void use_phase_steps(std::int64_t number, const Place& place, detail::AngleSource& angles);

/// Before a fork. GNU OpenMP's child would wait for the threads of its parent's pool.
void release_host_threads();

/// In the child of a fork, which can neither use nor release its parent's CUDA objects.
void forget_gpu();

/// Refuses the calling thread's later calls.
void stop_this_thread();

void stop();

std::string kokkos_configuration();

}  // namespace ropewalk::python
