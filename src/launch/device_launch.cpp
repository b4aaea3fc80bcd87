// Compiled once for each ROPEWALK_ELEMENT.
#include "launch/device_launch.hpp"

#include <algorithm>
#include <cstdint>
#include <mutex>

#include "launch/device_copies.hpp"
#include "launch/device_kernel.hpp"
#include "launch/device_tactics.hpp"
#include "launch/report.hpp"

namespace ropewalk::detail {
namespace {

using Device = Kokkos::DefaultExecutionSpace;

// Without the hint, Kokkos passes a functor of this size through constant memory, and waits for it.
template <class... Traits>
using Policy = Kokkos::RangePolicy<Device, Kokkos::IndexType<std::uint32_t>, Traits...,
                                   Kokkos::Experimental::WorkItemProperty::HintLightWeight_t>;

template <class T, int N, Features F, int Depth>
struct Functor {
  DeviceKernel<T, N, F, Depth> kernel;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(std::uint32_t item) const {
    kernel.run(item, [&](std::int64_t token, const Fault& fault) {
      if (kernel.arguments.status == nullptr) {
        Kokkos::abort("ropewalk: an index is out of range; pass a Status to learn which");
      }
      record(*kernel.arguments.status, token, fault);
    });
  }
};

template <class T, int N, Features F, int Depth, class Bounds>
void launch(const Device& exec, const std::string& label, const Plan& plan) {
  // Kokkos fills a table without a lock when it first launches a kernel.
  static std::mutex first_launch;
  const std::lock_guard lock(first_launch);

  const Split split = split_for_device(plan, N, kMaxTeam, Depth);
  Functor<T, N, F, Depth> functor{{{plan, split}}};
  auto& arguments = functor.kernel.arguments;

  // 32-bit work items are faster; the rare call that has more of them takes several launches.
  const std::int64_t most_tokens = INT32_MAX / split.parts;
  for (; arguments.first_token < plan.tokens; arguments.first_token += most_tokens) {
    const auto tokens =
        static_cast<std::uint32_t>(std::min(most_tokens, plan.tokens - arguments.first_token));
    arguments.inner = Divisor<std::uint32_t>(split.tokens_fastest ? tokens : split.parts);
    Kokkos::parallel_for(label, Policy<Bounds>(exec, 0, tokens * split.parts), functor);
  }
}

template <class T, int N>
void launch_with_pack(const Device& exec, const std::string& label, Plan& plan) {
  plan.rotation.table_is_packable = table_is_packable(plan, N, true);
  // Single elements are found by their strides, which only the uneven copies read.
  const Features needed = device_features(plan, N, kMaxTeam) | (N == 1 ? kUneven : 0);
  visit_covering(DeviceCopies<T, N>{}, needed, [&]<Features F>() {
    visit_tactic<F, N>(plan, exec.concurrency(), [&]<Tactic With>() {
      using Bounds = Kokkos::LaunchBounds<With.block, With.min_blocks>;
      launch<T, N, F | With.hint, With.depth, Bounds>(exec, label, plan);
    });
  });
}

template <class T>
struct Nothing {
  KOKKOS_FUNCTION void operator()(std::uint32_t /*item*/) const {}
};

}  // namespace

template <class T>
void DeviceLaunch<T>::run(const Device& exec, const std::string& label, Plan& plan) {
  constexpr int wide = 16 / sizeof(T);
  const int pack = widest_pack(plan, true);
  if (pack >= wide) {
    launch_with_pack<T, wide>(exec, label, plan);
  } else if (pack >= wide / 2) {
    launch_with_pack<T, wide / 2>(exec, label, plan);
  } else {
    launch_with_pack<T, 1>(exec, label, plan);
  }
}

template <class T>
void DeviceLaunch<T>::warm_up(const Device& exec) {
  static std::mutex first_launch;
  const std::lock_guard lock(first_launch);
  Kokkos::parallel_for("ropewalk::warm_up", Policy<>(exec, 0, 1), Nothing<T>{});
}

template struct DeviceLaunch<ROPEWALK_ELEMENT>;

}  // namespace ropewalk::detail
