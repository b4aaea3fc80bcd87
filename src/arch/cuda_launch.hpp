#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>
#include <utility>

#include "arch/first_launch.hpp"
#include "arch/portable_launch.hpp"
#include "ropewalk/detail/arch/compiler.hpp"

// portable_launch.hpp on CUDA. All that ropewalk assumes of Kokkos's internals is here.

// In these versions a RangePolicy of less than 2^31 items gives each a thread of its own, and
// neighbouring items are the lanes of a warp. That is up to 0.3 us faster than a TeamPolicy, which
// likewise gives each team a block of its own, and neighbouring ranks to a warp. The tests of
// GpuLaunch fail if that stops being true.
#if KOKKOS_VERSION >= 40700 && KOKKOS_VERSION < 50300 && \
    !defined(KOKKOS_IMPL_DEBUG_CUDA_SERIAL_EXECUTION) && !defined(ROPEWALK_PORTABLE_LAUNCH)
#define ROPEWALK_RANGE_IS_WARPS
#endif

namespace ropewalk::detail::cuda {

using portable::Device;
using portable::kWarpSize;

inline constexpr std::uint32_t kMostTeamThreads = 1024;

/// Kokkos refuses a launch unless as many teams fit as its bounds ask for, which is two. It adds
/// scratch memory of its own to each.
inline std::uint32_t most_scratch_bytes(const Device& exec) {
  return exec.cuda_device_prop().sharedMemPerMultiprocessor / 2 - (10 << 10);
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
template <class Functor>
struct Once {
  Functor functor;

  template <class... Where>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(Where&&... where) const {
    functor(where...);
#if defined(__CUDA_ARCH__) && defined(ROPEWALK_RANGE_IS_WARPS)
    asm volatile("exit;");
    __builtin_unreachable();
#endif
  }
};

#ifdef ROPEWALK_RANGE_IS_WARPS
struct Warp {
  std::uint32_t thread;

  [[nodiscard]] KOKKOS_FUNCTION std::uint32_t lane() const { return thread % kWarpSize; }

  template <class E>
  KOKKOS_FUNCTION E shuffle(E value, [[maybe_unused]] std::uint32_t from) const {
    KOKKOS_IF_ON_DEVICE((value = __shfl_sync(~0U, value, from);))
    return value;
  }

  [[nodiscard]] KOKKOS_FUNCTION bool agreed(bool condition) const {
    KOKKOS_IF_ON_DEVICE((condition = __any_sync(~0U, condition) != 0;))
    return condition;
  }
};

template <class Functor>
struct AsWarps {
  Functor functor;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(std::uint32_t thread) const {
    functor(thread, Warp{thread});
  }
};

template <class Member>
struct Team : portable::Team<Member> {
  static constexpr std::uint32_t kMailboxBytes = 0;

  // Kokkos's own barrier first asks whether teams share a block.
  KOKKOS_FUNCTION static void team_barrier() { KOKKOS_IF_ON_DEVICE((__syncthreads();)) }
  KOKKOS_FUNCTION static void warp_barrier() { KOKKOS_IF_ON_DEVICE((__syncwarp();)) }

  /// All the block's scratch memory, including the part that Kokkos keeps for reductions. Asking
  /// Kokkos for an aligned piece takes 35 instructions, and two registers to keep.
  template <class Scratch>
  KOKKOS_FUNCTION static Scratch* scratch(const Member& /*member*/, std::uint32_t /*bytes*/) {
#ifdef __CUDA_ARCH__
    extern __shared__ __align__(128) unsigned char ropewalk_scratch[];
    return reinterpret_cast<Scratch*>(ropewalk_scratch);
#else
    return nullptr;
#endif
  }

  KOKKOS_FUNCTION static bool can_leave(bool is_done) { return !Warp{}.agreed(!is_done); }

  template <class E>
  KOKKOS_FUNCTION static E shuffle(E value, std::uint32_t from) {
    return Warp{}.shuffle(value, from);
  }

  template <class E>
  KOKKOS_FUNCTION static E shuffle_xor(E value, [[maybe_unused]] std::uint32_t mask) {
    KOKKOS_IF_ON_DEVICE((value = __shfl_xor_sync(~0U, value, mask);))
    return value;
  }

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  KOKKOS_FUNCTION static constexpr bool copies_in_background() { return true; }

  /// Only copies of 16 bytes can pass the L1 cache by.
  template <int Bytes>
  KOKKOS_FUNCTION static void start_copy(void* to, const void* from, bool evict_first) {
    const auto shared = static_cast<std::uint32_t>(__cvta_generic_to_shared(to));
    if constexpr (Bytes == 16) {
      std::uint64_t first;
      std::uint64_t normal;
      asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(first));
      asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(normal));
      asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(shared),
                   "l"(from), "l"(evict_first ? first : normal)
                   : "memory");
    } else {
      asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(shared), "l"(from), "n"(Bytes)
                   : "memory");
    }
  }

  KOKKOS_FUNCTION static void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#endif
};
#else
using portable::Team;
#endif

template <LaunchBounds Bounds, class Scratch, class Functor>
void for_each_team(const Device& exec, const std::string& label, const League& league,
                   const Functor& functor) {
  guard_first_launch(exec.cuda_device(), has_several_gpus(), [&] {
    portable::for_each_team<Bounds, Scratch, Team>(exec, label, league, Once<Functor>{functor});
  });
}

template <LaunchBounds Bounds, class Functor>
void for_each_thread(const Device& exec, const std::string& label, std::uint32_t threads,
                     const Functor& functor) {
  guard_first_launch(exec.cuda_device(), has_several_gpus(), [&] {
#ifdef ROPEWALK_RANGE_IS_WARPS
    using Policy =
        Kokkos::RangePolicy<Device, Kokkos::IndexType<std::uint32_t>,
                            Kokkos::LaunchBounds<Bounds.block_threads, Bounds.resident_blocks>,
                            portable::LightWeight>;
    Kokkos::parallel_for(label, Policy(exec, 0, threads), AsWarps<Once<Functor>>{{functor}});
#else
    portable::for_each_thread<Bounds>(exec, label, threads, functor);
#endif
  });
}

}  // namespace ropewalk::detail::cuda
