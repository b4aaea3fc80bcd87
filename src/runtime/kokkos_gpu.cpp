// Compiled once for each ROPEWALK_ELEMENT.
#include "runtime/kokkos_gpu.hpp"

#include <algorithm>
#include <cstdint>

#include "kernels/gpu/backward_dispatch.hpp"
#include "kernels/gpu/dispatch.hpp"
#include "kernels/gpu/page_copy_kernel.hpp"
#include "ropewalk/detail/arch/abort.hpp"
#include "ropewalk/detail/arch/launch.hpp"
#include "runtime/report.hpp"

namespace ropewalk::detail {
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
  const Overlap& overlap;  ///< Of the plan, which the choice of a kernel may change.

  /// Turns the plan's overlap off where there can be none.
  static KokkosGpu of(const Kokkos::DefaultExecutionSpace& exec, const std::string& label,
                      Overlap& overlap) {
    if (overlap != Overlap::off && !gpu_backend::can_overlap(exec)) overlap = Overlap::off;
    return {exec, label, overlap};
  }

  [[nodiscard]] GpuSize size() const {
    return {gpu_backend::kWarpSize, exec.concurrency(),
            std::min(kWidestTeam, gpu_backend::kMostTeamThreads)};
  }

  template <LaunchBounds Bounds, class Kernel>
  void for_each_thread(std::uint32_t threads, const Kernel& kernel) const {
    start([&] {
      gpu_backend::for_each_thread<Bounds>(exec, label, threads, Reporting<Kernel>{kernel});
    });
  }

  template <LaunchBounds Bounds = kTileBounds, class Kernel>
  void for_each_team(std::uint32_t teams, const Kernel& kernel,
                     std::uint32_t team_size = Bounds.block_threads) const {
    start([&] {
      gpu_backend::for_each_team<Bounds, typename Kernel::Scratch>(exec, label, teams, team_size,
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

}  // namespace

template <class T>
void GpuKernels<T>::launch(const Kokkos::DefaultExecutionSpace& exec, const std::string& label,
                           Plan& plan) {
  launch_on_gpu<T>(KokkosGpu::of(exec, label, plan.overlap), plan);
}

template <class T>
void GpuKernels<T>::launch(const Kokkos::DefaultExecutionSpace& exec, const std::string& label,
                           Backward& backward) {
  launch_backward<T>(KokkosGpu::of(exec, label, backward.plan.overlap), backward);
}

template <class T>
void GpuKernels<T>::warm_up(const Kokkos::DefaultExecutionSpace& exec) {
  gpu_backend::for_each_thread<LaunchBounds{}>(exec, "ropewalk::warm_up", 1, Nothing{});
}

template struct GpuKernels<ROPEWALK_ELEMENT>;

#ifdef ROPEWALK_ELEMENT_IS_A_BYTE
void launch_page_copy(const Kokkos::DefaultExecutionSpace& exec, const std::string& label,
                      PageCopy& copy) {
  const auto gpu = KokkosGpu::of(exec, label, copy.overlap);
  const PageCopyKernel kernel(copy, gpu.size());
  gpu.for_each_team(kernel.teams(), kernel);
}
#endif

}  // namespace ropewalk::detail
