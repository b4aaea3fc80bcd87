#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <cstring>
#include <string>

#include "arch/launch_bounds.hpp"

// Launching on any GPU, by Kokkos's documented interface alone.
namespace ropewalk::detail::portable {

using Device = Kokkos::DefaultExecutionSpace;

// Without this hint, Kokkos passes a large functor through constant memory, and waits for it.
using LightWeight = Kokkos::Experimental::WorkItemProperty::HintLightWeight_t;

inline constexpr std::uint32_t kWarpSize = 32;
inline constexpr std::uint32_t kMostTeamThreads = 256;

/// For a kernel's own use, beside the mailboxes.
inline std::uint32_t most_scratch_bytes(const Device& /*exec*/) {
  static const std::uint32_t most = Kokkos::TeamPolicy<Device>::scratch_size_max(0);
  return most - 2 * kMostTeamThreads * sizeof(double);
}

/// A member of a Kokkos team, whose threads are also the lanes of warps. Here they exchange values
/// through scratch memory, so the whole team must make the same calls of shuffle().
template <class Member>
struct Team {
  static constexpr bool kIsAlone = false;
  static constexpr std::uint32_t kMailboxBytes = sizeof(double);

  const Member& member;
  double* mailboxes;

  template <class Scratch>
  KOKKOS_FUNCTION static Scratch* scratch(const Member& member, std::uint32_t bytes) {
    return static_cast<Scratch*>(member.team_scratch(0).get_shmem_aligned(bytes, alignof(Scratch)));
  }

  [[nodiscard]] KOKKOS_FUNCTION std::uint32_t league_rank() const { return member.league_rank(); }
  [[nodiscard]] KOKKOS_FUNCTION std::uint32_t team_rank() const { return member.team_rank(); }
  [[nodiscard]] KOKKOS_FUNCTION std::uint32_t team_size() const { return member.team_size(); }
  KOKKOS_FUNCTION void team_barrier() const { member.team_barrier(); }

  /// Only the lanes of a warp need to wait for each other, though all the team must call it.
  KOKKOS_FUNCTION void warp_barrier() const { team_barrier(); }

  [[nodiscard]] KOKKOS_FUNCTION std::uint32_t lane() const { return team_rank() % kWarpSize; }

  /// Whether all the threads that must make the same calls of shuffle() are known to be done.
  KOKKOS_FUNCTION static bool can_leave(bool /*is_done*/) { return false; }

  /// The `value` of another lane, whose number is taken modulo the warp's size.
  template <class E>
  KOKKOS_FUNCTION E shuffle(E value, std::uint32_t from) const {
    team_barrier();
    mailboxes[team_rank()] = value;
    team_barrier();
    return static_cast<E>(mailboxes[team_rank() - lane() + from % kWarpSize]);
  }

  template <class E>
  KOKKOS_FUNCTION E shuffle_xor(E value, std::uint32_t mask) const {
    return shuffle(value, lane() ^ mask);
  }

  /// For a condition on which the whole warp agrees. Told so, a compiler may keep what follows from
  /// it once for the warp, and not in each thread's registers.
  [[nodiscard]] KOKKOS_FUNCTION bool agreed(bool condition) const { return condition; }

  /// Whether start_copy(), from global to scratch memory, returns without waiting. The thread's
  /// copies have arrived when wait_for_copies() returns.
  KOKKOS_FUNCTION static constexpr bool copies_in_background() { return false; }
  template <int Bytes>
  KOKKOS_FUNCTION static void start_copy(void* to, const void* from, bool /*evict_first*/) {
    memcpy(to, from, Bytes);
  }
  KOKKOS_FUNCTION static void wait_for_copies() {}
};

template <template <class> class TeamOf, class Scratch, class Functor>
struct WithScratch {
  Functor functor;
  std::uint32_t bytes;

  template <class Member>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Member& member) const {
    auto* scratch = TeamOf<Member>::template scratch<Scratch>(member, bytes);
    double* mailboxes = nullptr;
    if constexpr (TeamOf<Member>::kMailboxBytes > 0)
      mailboxes =
          static_cast<double*>(member.team_scratch(0).get_shmem_aligned(member.team_size() * 8, 8));
    functor(TeamOf<Member>{member, mailboxes}, *scratch);
  }
};

/// Calls functor(team, scratch) on each thread. `scratch` is the first of the league's count.
template <LaunchBounds Bounds, class Scratch, template <class> class TeamOf = Team, class Functor>
void for_each_team(const Device& exec, const std::string& label, const League& league,
                   const Functor& functor) {
  using Policy =
      Kokkos::TeamPolicy<Device, Kokkos::LaunchBounds<Bounds.block_threads, Bounds.resident_blocks>,
                         LightWeight>;
  constexpr std::uint32_t mailbox = TeamOf<typename Policy::member_type>::kMailboxBytes;
  const std::uint32_t bytes = league.scratch_count * sizeof(Scratch);
  Policy policy(exec, static_cast<int>(league.teams), static_cast<int>(league.team_size));
  policy.set_scratch_size(
      0, Kokkos::PerTeam(bytes + alignof(Scratch) + (league.team_size + 1) * mailbox));
  Kokkos::parallel_for(label, policy, WithScratch<TeamOf, Scratch, Functor>{functor, bytes});
}

template <class Functor>
struct AsWarps {
  Functor functor;
  std::uint32_t threads;

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team, char& /*scratch*/) const {
    const std::uint32_t thread = team.league_rank() * kWarpSize + team.team_rank();
    if (thread < threads) functor(thread, team);
  }
};

/// Calls functor(thread, warp) for each thread. Neighbouring threads are the lanes of a warp, which
/// here is a team.
template <LaunchBounds Bounds, class Functor>
void for_each_thread(const Device& exec, const std::string& label, std::uint32_t threads,
                     const Functor& functor) {
  for_each_team<LaunchBounds{kWarpSize}, char>(exec, label,
                                               {(threads + kWarpSize - 1) / kWarpSize, kWarpSize},
                                               AsWarps<Functor>{functor, threads});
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
