#pragma once

#include <cstdint>

#include "ropewalk/detail/arch/compiler.hpp"

// portable::Team with a warp's own instructions. Like the kernels, it compiles without Kokkos.
namespace ropewalk::detail::cuda {

#ifdef __CUDA_ARCH__
#define ROPEWALK_IN_A_KERNEL(...) __VA_ARGS__
#else
#define ROPEWALK_IN_A_KERNEL(...)
#endif

inline constexpr std::uint32_t kWarpSize = 32;

struct Warp {
  std::uint32_t thread;

  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t lane() const { return thread % kWarpSize; }

  template <class E>
  ROPEWALK_FUNCTION E shuffle(E value, [[maybe_unused]] std::uint32_t from) const {
    ROPEWALK_IN_A_KERNEL(value = __shfl_sync(~0U, value, from);)
    return value;
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool agreed(bool condition) const {
    ROPEWALK_IN_A_KERNEL(condition = __any_sync(~0U, condition) != 0;)
    return condition;
  }
};

/// A team that is one block, whose ranks are in the order of its threads.
template <class Member>
struct Team {
  static constexpr bool kIsAlone = false;
  static constexpr std::uint32_t kMailboxBytes = 0;

  const Member& member;
  double* mailboxes = nullptr;

  /// All the block's scratch memory, including the part that Kokkos keeps for reductions. Asking
  /// Kokkos for an aligned piece takes 35 instructions, and two registers to keep.
  template <class Scratch>
  ROPEWALK_FUNCTION static Scratch* scratch(const Member& /*member*/, std::uint32_t /*bytes*/) {
#ifdef __CUDA_ARCH__
    extern __shared__ __align__(128) unsigned char ropewalk_scratch[];
    return reinterpret_cast<Scratch*>(ropewalk_scratch);
#else
    return nullptr;
#endif
  }

  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t league_rank() const { return member.league_rank(); }
  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t team_rank() const { return member.team_rank(); }
  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t team_size() const { return member.team_size(); }
  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t lane() const { return team_rank() % kWarpSize; }

  // Kokkos's own barrier first asks whether teams share a block.
  ROPEWALK_FUNCTION static void team_barrier() { ROPEWALK_IN_A_KERNEL(__syncthreads();) }
  ROPEWALK_FUNCTION static void warp_barrier() { ROPEWALK_IN_A_KERNEL(__syncwarp();) }

  ROPEWALK_FUNCTION static bool can_leave(bool is_done) { return !Warp{}.agreed(!is_done); }
  ROPEWALK_FUNCTION static bool agreed(bool condition) { return condition; }

  template <class E>
  ROPEWALK_FUNCTION static E shuffle(E value, std::uint32_t from) {
    return Warp{}.shuffle(value, from);
  }

  template <class E>
  ROPEWALK_FUNCTION static E shuffle_xor(E value, [[maybe_unused]] std::uint32_t mask) {
    ROPEWALK_IN_A_KERNEL(value = __shfl_xor_sync(~0U, value, mask);)
    return value;
  }

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  ROPEWALK_FUNCTION static constexpr bool copies_in_background() { return true; }

  /// Only copies of 16 bytes can pass the L1 cache by.
  template <int Bytes>
  ROPEWALK_FUNCTION static void start_copy(void* to, const void* from, bool evict_first) {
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

  ROPEWALK_FUNCTION static void wait_for_copies() {
    asm volatile("cp.async.wait_all;" ::: "memory");
  }
#else
  ROPEWALK_FUNCTION static constexpr bool copies_in_background() { return false; }

  template <int Bytes>
  ROPEWALK_FUNCTION static void start_copy(void* to, const void* from, bool /*evict_first*/) {
    memcpy(to, from, Bytes);
  }

  ROPEWALK_FUNCTION static void wait_for_copies() {}
#endif
};

#undef ROPEWALK_IN_A_KERNEL

}  // namespace ropewalk::detail::cuda
