#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>

#include "arch/first_launch.hpp"
#include "arch/portable_launch.hpp"

// portable_launch.hpp on HIP, where a warp is a wavefront. A RangePolicy's blocks are whole
// wavefronts, whose lanes take neighbouring items. So it is with a team's ranks. The tests of
// GpuLaunch fail if that stops being true.
namespace ropewalk::detail::hip {

using portable::can_overlap;
using portable::Device;
using portable::launch_overlapped;
using portable::most_scratch_bytes;

inline constexpr std::uint32_t kWarpSize = Kokkos::Impl::HIPTraits::WarpSize;
inline constexpr std::uint32_t kMostTeamThreads = 1024;

// One wavefront for each SIMD of a compute unit.
inline constexpr unsigned kBlockThreads = 4 * kWarpSize;

inline bool has_several_gpus() {
  static const bool has_several = [] {
    int count = 0;
    return hipGetDeviceCount(&count) == hipSuccess && count > 1;
  }();
  return has_several;
}

inline bool is_on_another_device(const Device& exec, const void* pointer) {
  hipPointerAttribute_t attributes{};
  return has_several_gpus() && hipPointerGetAttributes(&attributes, pointer) == hipSuccess &&
         attributes.type == hipMemoryTypeDevice && attributes.device != exec.hip_device();
}

struct Warp {
  std::uint32_t thread;

  [[nodiscard]] KOKKOS_FUNCTION std::uint32_t lane() const { return thread % kWarpSize; }

  template <class E>
  KOKKOS_FUNCTION E shuffle(E value, [[maybe_unused]] std::uint32_t from) const {
    KOKKOS_IF_ON_DEVICE((value = __shfl(value, static_cast<int>(from % kWarpSize));))
    return value;
  }

  [[nodiscard]] KOKKOS_FUNCTION bool agreed(bool condition) const {
    KOKKOS_IF_ON_DEVICE((condition = __any(condition) != 0;))
    return condition;
  }
};

template <class Member>
struct Team : portable::Team<Member> {
  static constexpr std::uint32_t kMailboxBytes = 0;

  [[nodiscard]] KOKKOS_FUNCTION std::uint32_t lane() const { return this->team_rank() % kWarpSize; }

  /// A wavefront's lanes run in step, so only the order of their accesses needs keeping.
  KOKKOS_FUNCTION static void warp_barrier() {
    KOKKOS_IF_ON_DEVICE((__builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
                         __builtin_amdgcn_wave_barrier();
                         __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");))
  }

  KOKKOS_FUNCTION static bool can_leave(bool is_done) { return !Warp{}.agreed(!is_done); }

  template <class E>
  KOKKOS_FUNCTION static E shuffle(E value, std::uint32_t from) {
    return Warp{}.shuffle(value, from);
  }

  template <class E>
  KOKKOS_FUNCTION static E shuffle_xor(E value, [[maybe_unused]] std::uint32_t mask) {
    KOKKOS_IF_ON_DEVICE((value = __shfl_xor(value, static_cast<int>(mask));))
    return value;
  }
};

/// Asks for one resident team, since a compute unit's 64 KiB of scratch may not hold more.
template <LaunchBounds Bounds, class Scratch, class Functor>
void for_each_team(const Device& exec, const std::string& label, const League& league,
                   const Functor& functor) {
  guard_first_launch(exec.hip_device(), has_several_gpus(), [&] {
    portable::for_each_team<LaunchBounds{Bounds.block_threads, 1}, Scratch, Team>(exec, label,
                                                                                  league, functor);
  });
}

template <class Functor>
struct AsWarps {
  Functor functor;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(std::uint32_t thread) const {
    functor(thread, Warp{thread});
  }
};

/// The bounds suit NVIDIA's register file, so they are not used.
template <LaunchBounds Bounds, class Functor>
void for_each_thread(const Device& exec, const std::string& label, std::uint32_t threads,
                     const Functor& functor) {
  using Policy = Kokkos::RangePolicy<Device, Kokkos::IndexType<std::uint32_t>,
                                     Kokkos::LaunchBounds<kBlockThreads, 1>, portable::LightWeight>;
  guard_first_launch(exec.hip_device(), has_several_gpus(), [&] {
    Kokkos::parallel_for(label, Policy(exec, 0, threads), AsWarps<Functor>{functor});
  });
}

}  // namespace ropewalk::detail::hip
