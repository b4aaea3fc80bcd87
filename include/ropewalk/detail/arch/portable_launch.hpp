#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>

#include "ropewalk/detail/arch/launch_bounds.hpp"

// Launching on any GPU, by Kokkos's documented interface alone. A warp is a team.
namespace ropewalk::detail::portable {

using Device = Kokkos::DefaultExecutionSpace;

// Without this hint, Kokkos passes a large functor through constant memory, and waits for it.
using LightWeight = Kokkos::Experimental::WorkItemProperty::HintLightWeight_t;

inline constexpr std::uint32_t kWarpSize = 32;
inline constexpr std::uint32_t kMostTeamThreads = 256;

template <class Scratch, class Functor>
struct WithScratch {
  Functor functor;

  template <class Member>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Member& member) const {
    void* memory = member.team_scratch(0).get_shmem_aligned(sizeof(Scratch), alignof(Scratch));
    functor(member, *static_cast<Scratch*>(memory));
  }
};

/// Calls functor(member, scratch) on `teams` teams, of at most the bounds' threads.
template <LaunchBounds Bounds, class Scratch, class Functor>
void for_each_team(const Device& exec, const std::string& label, std::uint32_t teams,
                   std::uint32_t team_size, const Functor& functor) {
  Kokkos::TeamPolicy<Device, Kokkos::LaunchBounds<Bounds.block_threads, Bounds.resident_blocks>,
                     LightWeight>
      policy(exec, static_cast<int>(teams), static_cast<int>(team_size));
  policy.set_scratch_size(0, Kokkos::PerTeam(sizeof(Scratch) + alignof(Scratch)));
  Kokkos::parallel_for(label, policy, WithScratch<Scratch, Functor>{functor});
}

struct Mailboxes {
  double of_lane[kWarpSize];
};

/// Threads that can exchange registers. All of them must make the same calls of shuffle().
template <class Member>
struct Warp {
  const Member& member;
  Mailboxes& mailboxes;

  [[nodiscard]] KOKKOS_FUNCTION std::uint32_t lane() const { return member.team_rank(); }

  /// The `value` of another lane, whose number is taken modulo the warp's size.
  template <class E>
  KOKKOS_FUNCTION E shuffle(E value, std::uint32_t from) const {
    member.team_barrier();
    mailboxes.of_lane[lane()] = value;
    member.team_barrier();
    return static_cast<E>(mailboxes.of_lane[from % kWarpSize]);
  }

  /// For a condition on which the whole warp agrees. Told so, a compiler may keep what follows from
  /// it once for the warp, and not in each thread's registers.
  [[nodiscard]] KOKKOS_FUNCTION bool agreed(bool condition) const { return condition; }
};

template <class Functor>
struct AsWarps {
  Functor functor;
  std::uint32_t threads;

  template <class Member>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Member& member, Mailboxes& mailboxes) const {
    const std::uint32_t thread = member.league_rank() * kWarpSize + member.team_rank();
    if (thread < threads) functor(thread, Warp<Member>{member, mailboxes});
  }
};

/// Calls functor(thread, warp) for each thread. Neighbouring threads are the lanes of a warp.
template <LaunchBounds Bounds, class Functor>
void for_each_thread(const Device& exec, const std::string& label, std::uint32_t threads,
                     const Functor& functor) {
  for_each_team<LaunchBounds{kWarpSize}, Mailboxes>(exec, label,
                                                    (threads + kWarpSize - 1) / kWarpSize,
                                                    kWarpSize, AsWarps<Functor>{functor, threads});
}

inline bool can_overlap(const Device& /*exec*/) { return false; }

/// Lets the kernel that launch() adds start before the one before it has ended, where that can be.
template <class Launch>
void launch_overlapped(const Device& /*exec*/, const Launch& launch) {
  launch();
}

/// Whether a pointer is known to be in the memory of another GPU than the instance's.
inline bool is_on_another_device(const Device& /*exec*/, const void* /*pointer*/) { return false; }

}  // namespace ropewalk::detail::portable
