#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>

#include "arch/launch.hpp"
#include "ropewalk/detail/arch/abort.hpp"
#include "runtime/gpu_objects.hpp"
#include "runtime/report.hpp"

namespace ropewalk::detail {

// Each object file has kernels of its own.
namespace {

/// Out of line, so that it takes no registers from the kernel.
__attribute__((noinline)) KOKKOS_FUNCTION void report_or_abort(BadIndices* status,
                                                               std::int64_t token, Fault fault) {
  if (status == nullptr) {
    abort_with("ropewalk: an index is out of range; pass a Status to learn which");
  }
  record(*status, token, fault);
}

struct Report {
  KOKKOS_FORCEINLINE_FUNCTION void operator()(BadIndices* status, std::int64_t token,
                                              const Fault& fault) const {
    report_or_abort(status, token, fault);
  }
};

template <class Kernel>
struct Reporting {
  Kernel kernel;

  template <class... Where>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(Where&&... where) const {
    kernel.run(where..., Report{});
  }
};

/// Runs each kernel as one labelled parallel_for.
struct KokkosGpu {
  const Kokkos::DefaultExecutionSpace& exec;
  const std::string& label;
  Overlap overlap;

  [[nodiscard]] GpuSize size() const { return gpu_size(exec); }

  template <LaunchBounds Bounds, class Kernel>
  void for_each_thread(std::uint32_t threads, const Kernel& kernel) const {
    start([&] {
      gpu_backend::for_each_thread<Bounds>(exec, label, threads, Reporting<Kernel>{kernel});
    });
  }

  template <LaunchBounds Bounds, class Kernel>
  void for_each_team(const League& league, const Kernel& kernel) const {
    start([&] {
      gpu_backend::for_each_team<Bounds, typename Kernel::Scratch>(exec, label, league,
                                                                   Reporting<Kernel>{kernel});
    });
  }

  template <class Launch>
  void start(const Launch& launch) const {
    if (overlap == Overlap::off) return launch();
    gpu_backend::launch_overlapped(exec, launch);
  }
};

struct Nothing {
  template <class Warp>
  KOKKOS_FUNCTION void operator()(std::uint32_t /*thread*/, const Warp& /*warp*/) const {}
};

void warm_up_this_object(const Kokkos::DefaultExecutionSpace& exec) {
  gpu_backend::for_each_thread<LaunchBounds{}>(exec, "ropewalk::warm_up", 1, Nothing{});
}

}  // namespace
}  // namespace ropewalk::detail
