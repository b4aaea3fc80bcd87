#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <memory>

#include "emulated_gpu/fibers.hpp"
#include "kernels/gpu/choice.hpp"
#include "kernels/gpu/tile_order.hpp"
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
      Registers registers{};
      run_together(std::min(size_.warp, threads - first), [&](std::uint32_t lane) {
        kernel.run(first + lane, Warp{lane, size_.warp, registers}, report);
      });
    }
  }

  template <detail::LaunchBounds Bounds = detail::kTileBounds, class Kernel>
  void for_each_team(std::uint32_t teams, const Kernel& kernel,
                     std::uint32_t team_size = Bounds.block_threads) const {
    const auto scratch = std::make_unique<typename Kernel::Scratch>();
    for (std::uint32_t team = 0; team < teams; ++team) {
      std::memset(static_cast<void*>(scratch.get()), 0xff, sizeof(*scratch));
      run_together(team_size, [&](std::uint32_t rank) {
        kernel.run(Member{team, rank}, *scratch, report);
      });
    }
  }

 private:
  using Registers = std::array<double, 64>;

  struct Warp {
    std::uint32_t own_lane;
    std::uint32_t lanes;
    Registers& registers;

    [[nodiscard]] std::uint32_t lane() const { return own_lane; }

    template <class E>
    [[nodiscard]] E shuffle(E value, std::uint32_t from) const {
      return static_cast<E>(exchange(value, from % lanes));
    }

    /// Lane 0's answer, so that a warp which does not agree goes wrong here as it would on a GPU.
    [[nodiscard]] bool agreed(bool condition) const { return exchange(condition ? 1 : 0, 0) != 0; }

    [[nodiscard]] double exchange(double value, std::uint32_t from) const {
      registers.at(own_lane) = value;
      wait_for_all();
      value = registers.at(from);
      wait_for_all();
      return value;
    }
  };

  struct Member {
    std::uint32_t team;
    std::uint32_t rank;

    [[nodiscard]] std::uint32_t league_rank() const { return team; }
    [[nodiscard]] std::uint32_t team_rank() const { return rank; }
    static void team_barrier() { wait_for_all(); }
  };

  static void report(BadIndices* status, std::int64_t token, const detail::Fault& fault) {
    *status = {status->count + 1, fault.kind, token, fault.value};
  }

  detail::GpuSize size_;
};

/// Defined once for each element type, in an object file of its own.
template <class T>
void launch_emulated(const EmulatedGpu& gpu, detail::Plan& plan);

template <class T>
void launch_emulated(const EmulatedGpu& gpu, detail::Backward& backward);

}  // namespace ropewalk::test
