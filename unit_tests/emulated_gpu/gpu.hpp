#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <vector>

#include "emulated_gpu/fibers.hpp"
#include "kernels/gpu/kernel_list.hpp"
#include "plan/backward.hpp"

namespace ropewalk::test {

/// A GPU whose threads are fibers. It runs the library's own kernels, chosen by its own rules.
class EmulatedGpu {
 public:
  explicit EmulatedGpu(const detail::GpuSize& size) : size_(size) {}

  [[nodiscard]] detail::GpuSize size() const { return size_; }

  template <detail::LaunchBounds Bounds, class Kernel>
  void for_each_thread(std::uint32_t threads, const Kernel& kernel) const {
    for (std::uint32_t first = 0; first < threads; first += size_.warp) {
      Shared shared(size_.warp);
      run_together(std::min(size_.warp, threads - first), [&](std::uint32_t lane) {
        kernel.run(first + lane, Team{0, lane, size_.warp, shared}, report);
      });
    }
  }

  template <detail::LaunchBounds Bounds, class Kernel>
  void for_each_team(const detail::League& league, const Kernel& kernel) const {
    using Scratch = typename Kernel::Scratch;
    const std::size_t bytes = league.scratch_count * sizeof(Scratch);
    if (league.team_size > Bounds.block_threads || bytes > detail::kMostScratchBytes)
      throw std::logic_error("a GPU would refuse this launch");
    // As much again shows a write past the end.
    std::vector<Scratch> scratch(2 * league.scratch_count);
    auto* const memory = reinterpret_cast<unsigned char*>(scratch.data());
    for (std::uint32_t team = 0; team < league.teams; ++team) {
      std::memset(memory, 0xff, 2 * bytes);
      Shared shared(league.team_size);
      run_together(league.team_size, [&](std::uint32_t rank) {
        kernel.run(Team{team, rank, size_.warp, shared}, scratch.front(), report);
      });
      if (memory[bytes] != 0xff || std::memcmp(memory + bytes, memory + bytes + 1, bytes - 1) != 0)
        throw std::logic_error("a team wrote past its scratch memory");
    }
  }

 private:
  struct Copy {
    void* to;
    const void* from;
    int bytes;
  };

  struct Shared {
    explicit Shared(std::uint32_t threads) : registers(threads), copies(threads) {}

    std::vector<double> registers;
    std::vector<std::vector<Copy>> copies;
  };

  /// Also a warp. All of it must make the same calls of shuffle().
  struct Team {
    static constexpr bool kIsAlone = false;

    std::uint32_t number;
    std::uint32_t rank;
    std::uint32_t lanes;
    Shared& shared;

    [[nodiscard]] std::uint32_t league_rank() const { return number; }
    [[nodiscard]] std::uint32_t team_rank() const { return rank; }
    [[nodiscard]] std::uint32_t team_size() const { return shared.registers.size(); }
    [[nodiscard]] std::uint32_t lane() const { return rank % lanes; }
    static bool can_leave(bool /*is_done*/) { return false; }
    static void team_barrier() { wait_for_all(); }
    static void warp_barrier() { wait_for_all(); }

    template <class E>
    [[nodiscard]] E shuffle(E value, std::uint32_t from) const {
      shared.registers.at(rank) = value;
      wait_for_all();
      const double result = shared.registers.at(rank - lane() + from % lanes);
      wait_for_all();
      return static_cast<E>(result);
    }

    template <class E>
    [[nodiscard]] E shuffle_xor(E value, std::uint32_t mask) const {
      return shuffle(value, lane() ^ mask);
    }

    /// Lane 0's answer, so that a warp which does not agree goes wrong here as it would on a GPU.
    [[nodiscard]] bool agreed(bool condition) const { return shuffle(condition ? 1 : 0, 0) != 0; }

    /// As on NVIDIA's GPUs. A copy arrives as late as it may.
    [[nodiscard]] bool copies_in_background() const { return lanes == 32; }

    template <int Bytes>
    void start_copy(void* to, const void* from, bool /*evict_first*/) const {
      if ((reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from)) % Bytes !=
          0)
        __builtin_trap();
      if (std::ranges::count(shared.copies[rank], to, &Copy::to) != 0) __builtin_trap();
      shared.copies[rank].push_back({to, from, Bytes});
    }

    void wait_for_copies() const {
      for (const Copy& copy : shared.copies[rank]) std::memcpy(copy.to, copy.from, copy.bytes);
      shared.copies[rank].clear();
    }
  };

  static void report(BadIndices* status, std::int64_t token, const detail::Fault& fault) {
    *status = {status->count + 1, fault.kind, token, fault.value};
  }

  detail::GpuSize size_;
};

/// Defined once for each element type, in an object file of its own.
template <class T>
void launch_emulated(const EmulatedGpu& gpu, detail::Plan& plan, std::size_t entry);

template <class T>
void launch_emulated(const EmulatedGpu& gpu, detail::Backward& backward);

}  // namespace ropewalk::test
