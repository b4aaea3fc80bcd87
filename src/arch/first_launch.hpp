#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <shared_mutex>

namespace ropewalk::detail {

/// On CUDA and HIP, Kokkos adds to a table, without a lock, when it first launches a kernel on a
/// GPU. So that launch runs alone. Later ones wait for nothing, except for a first launch on
/// another GPU.
template <class Launch>
void guard_first_launch(int device, bool has_several_gpus, const Launch& launch) {
  static std::atomic<std::uint64_t> launched_on = 0;
  static std::shared_mutex table;
  const std::uint64_t gpu = device < 64 ? std::uint64_t{1} << device : 0;
  if ((launched_on.load(std::memory_order_acquire) & gpu) == 0) {
    const std::unique_lock writing(table);
    launch();
    launched_on |= gpu;
  } else if (has_several_gpus) {
    const std::shared_lock reading(table);
    launch();
  } else {
    launch();
  }
}

}  // namespace ropewalk::detail
