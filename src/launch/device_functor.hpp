#pragma once

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstdint>
#include <string>

#include "launch/device_items.hpp"
#include "launch/device_kernel.hpp"
#include "launch/device_tactics.hpp"
#include "launch/report.hpp"

// The device kernel as a Kokkos::parallel_for.
namespace ropewalk::detail {

/// Out of line, so that it takes no registers from the kernel.
__attribute__((noinline)) KOKKOS_FUNCTION inline void report_or_abort(BadIndices* status,
                                                                      std::int64_t token,
                                                                      Fault fault) {
  if (status == nullptr) {
    Kokkos::abort("ropewalk: an index is out of range; pass a Status to learn which");
  }
  record(*status, token, fault);
}

template <class T, int N, Features F, int Depth>
struct DeviceFunctor {
  DeviceKernel<T, N, F, Depth> kernel;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(std::uint32_t item) const {
    kernel.run(item, [&](std::int64_t token, const Fault& fault) {
      report_or_abort(kernel.arguments.status, token, fault);
    });
    end_after_one_item();
  }
};

template <class T, int N, Features Copy, Tactic With>
void launch_copy(const Device& exec, const std::string& label, const Plan& plan) {
  constexpr Features F = Copy | With.hints;
  const Split split = split_for_device(plan, F, N, kMaxTeam, With.depth);
  DeviceFunctor<T, N, F, With.depth> functor{{{plan, split}}};
  auto& arguments = functor.kernel.arguments;

  // 32-bit work items are faster; the rare call that has more of them takes several launches.
  const std::int64_t most_tokens = INT32_MAX / split.parts;
  for (std::int64_t first = 0; first < plan.tokens; first += most_tokens) {
    const auto tokens = static_cast<std::uint32_t>(std::min(most_tokens, plan.tokens - first));
    arguments.first_token = static_cast<decltype(arguments.first_token)>(first);
    arguments.inner = Divisor(split.tokens_fastest ? tokens : split.parts);
    for_each_item<Kokkos::LaunchBounds<With.block>>(exec, label, tokens * split.parts, functor);
  }
}

}  // namespace ropewalk::detail
