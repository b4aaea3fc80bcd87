// All kernels of ROPEWALK_ELEMENT, with plain launches in place of Kokkos's. This is only compiled,
// to show that a version of nvcc takes them.
#include "arch/cuda_team.hpp"
#include "kernels/gpu/backward_dispatch.hpp"
#include "kernels/gpu/dispatch.hpp"
#include "kernels/gpu/launch.hpp"
#include "kernels/gpu/page_copy_kernel.hpp"

namespace ropewalk::detail {

struct Member {
  std::uint32_t block;
  std::uint32_t thread;
  std::uint32_t threads;

  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t league_rank() const { return block; }
  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t team_rank() const { return thread; }
  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t team_size() const { return threads; }
};

struct Count {
  ROPEWALK_FUNCTION void operator()(BadIndices* status, std::int64_t /*token*/,
                                    const Fault& /*fault*/) const {
    ++status->count;
  }
};

template <class Kernel>
__global__ void run_threads(const Kernel kernel) {
  const std::uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  kernel.run(thread, cuda::Warp{thread}, Count{});
}

template <class Kernel>
__global__ void run_teams(const Kernel kernel) {
  using Team = cuda::Team<Member>;
  const Member member{blockIdx.x, threadIdx.x, blockDim.x};
  kernel.run(Team{member}, *Team::scratch<typename Kernel::Scratch>(member, 0), Count{});
}

struct PlainGpu {
  [[nodiscard]] static GpuSize size() { return {cuda::kWarpSize, 1}; }

  template <LaunchBounds Bounds, class Kernel>
  void for_each_thread(std::uint32_t threads, const Kernel& kernel) const {
    run_threads<<<threads / cuda::kWarpSize, cuda::kWarpSize>>>(kernel);
  }

  template <LaunchBounds Bounds, class Kernel>
  void for_each_team(const League& league, const Kernel& kernel) const {
    // Kokkos refuses a launch unless the bounds' teams fit: on sm_86, and in threads on sm_75.
    constexpr std::size_t bytes = sizeof(typename Kernel::Scratch) + 8 * (Bounds.block_threads + 2);
    static_assert(Bounds.resident_blocks * bytes <= 100 << 10);
    static_assert(Bounds.resident_blocks * Bounds.block_threads <= 1024);
    run_teams<<<league.teams, league.team_size>>>(kernel);
  }
};

void launch_all(Plan& plan, std::size_t entry, Backward& backward, const PageCopy& copy) {
  const PlainGpu gpu;
  for_each_object<ROPEWALK_ELEMENT>([&](auto object) {
    launch_entry<ROPEWALK_ELEMENT, decltype(object)::value>(gpu, plan, entry);
  });
  launch_backward<ROPEWALK_ELEMENT>(gpu, backward);
  const PageCopyKernel kernel(copy, PlainGpu::size());
  gpu.for_each_team<PageCopyKernel::kBounds>(kernel.league(), kernel);
}

}  // namespace ropewalk::detail
