// Compiled once for each ROPEWALK_ELEMENT.
#include "launch/device_launch.hpp"

#include <cstdint>

#include "launch/device_copies.hpp"
#include "launch/device_functor.hpp"

namespace ropewalk::detail {
namespace {

template <class T, int N>
void launch_with_pack(const Device& exec, const std::string& label, Plan& plan) {
  plan.rotation.table_is_packable = table_is_packable(plan, N, true);
  // Single elements are found by their strides, which only the uneven copies read.
  const Features needed = device_features(plan, N, kMaxTeam) | (N == 1 ? kUneven : 0);
  visit_covering(DeviceCopies<T, N>{}, needed, [&]<Features F>() {
    visit_tactic<F, N>(plan, exec.concurrency(),
                       [&]<Tactic With>() { launch_copy<T, N, F, With>(exec, label, plan); });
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
  for_each_item(exec, "ropewalk::warm_up", 1, Nothing<T>{});
}

template struct DeviceLaunch<ROPEWALK_ELEMENT>;

}  // namespace ropewalk::detail
