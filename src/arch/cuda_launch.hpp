#pragma once

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "arch/cuda_team.hpp"
#include "arch/first_launch.hpp"
#include "arch/portable_launch.hpp"

// portable_launch.hpp on CUDA. All that ropewalk assumes of Kokkos's internals is here.
//
// A TeamPolicy gives each team a block of its own, and neighbouring ranks to a warp. A RangePolicy
// of less than 2^31 items likewise gives each a thread, and is a little faster. The build defines
// ROPEWALK_UNCHECKED_LAUNCH for the versions of Kokkos that are known to do both, and the tests of
// GpuLaunch fail if one does not. With any other, every kernel is a TeamPolicy that checks itself.
namespace ropewalk::detail::cuda {

using portable::Device;

inline constexpr std::uint32_t kMostTeamThreads = 1024;

/// Kokkos refuses a launch unless as many teams fit as its bounds ask for, which is two. It adds
/// scratch memory of its own to each.
inline std::uint32_t most_scratch_bytes(const Device& exec) {
  return exec.cuda_device_prop().sharedMemPerMultiprocessor / 2 - (10 << 10);
}

/// For the same reason. sm_75 has 64 KiB, the least of all GPUs, and also runs code for sm_70.
template <class Scratch>
constexpr LaunchBounds bounds_that_fit(LaunchBounds bounds) {
#if defined(KOKKOS_ARCH_VOLTA) || defined(KOKKOS_ARCH_TURING75)
  const unsigned bytes = sizeof(Scratch) + sizeof(double) * (bounds.block_threads + 2);
  bounds.resident_blocks = std::min(bounds.resident_blocks, (64U << 10) / bytes);
#endif
  return bounds;
}

inline bool has_several_gpus() {
  static const bool has_several = [] {
    int count = 0;
    return cudaGetDeviceCount(&count) == cudaSuccess && count > 1;
  }();
  return has_several;
}

inline bool is_on_another_device(const Device& exec, const void* pointer) {
  cudaPointerAttributes attributes{};
  return has_several_gpus() && cudaPointerGetAttributes(&attributes, pointer) == cudaSuccess &&
         attributes.type == cudaMemoryTypeDevice && attributes.device != exec.cuda_device();
}

/// While this lives, the instance's kernels and fences go to `stream`. Kokkos has no way to lend an
/// instance to a stream, and making one for each is not allowed during a capture.
class OnStream {
 public:
  OnStream(const Device& exec, cudaStream_t stream)
      : in_use_(exec.impl_internal_space_instance()->m_stream),
        own_(std::exchange(in_use_, stream)) {}
  OnStream(const OnStream&) = delete;
  OnStream& operator=(const OnStream&) = delete;
  ~OnStream() { in_use_ = own_; }

 private:
  cudaStream_t& in_use_;
  cudaStream_t own_;
};

/// Kokkos loops over a thread's items, and the compiler would keep registers for a next turn.
KOKKOS_FORCEINLINE_FUNCTION void end_thread() {
#ifdef __CUDA_ARCH__
  asm volatile("exit;");
  __builtin_unreachable();
#endif
}

template <class Functor>
struct AsBlocks {
  Functor functor;

  template <class Member, class Scratch>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team<Member>& team, Scratch& scratch) const {
#if defined(__CUDA_ARCH__) && !defined(ROPEWALK_UNCHECKED_LAUNCH)
    const bool is_a_block = static_cast<unsigned>(team.member.league_size()) == gridDim.x &&
                            team.team_size() == blockDim.x * blockDim.y * blockDim.z &&
                            team.team_rank() == threadIdx.x + blockDim.x * threadIdx.y;
    if (!is_a_block) Kokkos::abort("ropewalk: this Kokkos does not give each team a block");
#endif
    functor(team, scratch);
    end_thread();
  }
};

template <LaunchBounds Bounds, class Scratch, class Functor>
void for_each_team(const Device& exec, const std::string& label, const League& league,
                   const Functor& functor) {
  guard_first_launch(exec.cuda_device(), has_several_gpus(), [&] {
    portable::for_each_team<bounds_that_fit<Scratch>(Bounds), Scratch, Team>(
        exec, label, league, AsBlocks<Functor>{functor});
  });
}

#ifdef ROPEWALK_UNCHECKED_LAUNCH
template <class Functor>
struct AsWarps {
  Functor functor;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(std::uint32_t thread) const {
    functor(thread, Warp{thread});
    end_thread();
  }
};

template <LaunchBounds Bounds, class Functor>
void for_each_thread(const Device& exec, const std::string& label, std::uint32_t threads,
                     const Functor& functor) {
  using Policy =
      Kokkos::RangePolicy<Device, Kokkos::IndexType<std::uint32_t>,
                          Kokkos::LaunchBounds<Bounds.block_threads, Bounds.resident_blocks>,
                          portable::LightWeight>;
  guard_first_launch(exec.cuda_device(), has_several_gpus(), [&] {
    Kokkos::parallel_for(label, Policy(exec, 0, threads), AsWarps<Functor>{functor});
  });
}
#else
template <class Functor, std::uint32_t TeamSize>
struct AsWarps {
  Functor functor;
  std::uint32_t threads;

  template <class Member>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team<Member>& team, char& /*scratch*/) const {
    const std::uint32_t thread = team.league_rank() * TeamSize + team.team_rank();
    if (thread < threads) functor(thread, Warp{thread});
  }
};

template <LaunchBounds Bounds, class Functor>
void for_each_thread(const Device& exec, const std::string& label, std::uint32_t threads,
                     const Functor& functor) {
  constexpr std::uint32_t size = Bounds.block_threads;
  for_each_team<Bounds, char>(exec, label, {(threads + size - 1) / size, size},
                              AsWarps<Functor, size>{functor, threads});
}
#endif

}  // namespace ropewalk::detail::cuda
