// Which entry of the list of backward kernels a call gets.
#include "kernels/gpu/backward_list.hpp"

#include <set>

#include "emulated_gpu/launch.hpp"
#include "support/random_backward.hpp"

namespace ropewalk::test {
namespace {

using detail::kBackwardKernels;

template <class T>
void expect_random_calls_to_reach_every_entry() {
  using Host = Kokkos::DefaultHostExecutionSpace;
  std::set<std::size_t> left;
  for (std::size_t entry = 0; entry < kBackwardKernels.size(); ++entry) {
    if ((kBackwardKernels[entry].types & sizeof(T)) != 0) left.insert(entry);
  }
  const auto workspace = make_workspace(Host());
  for (std::uint64_t seed = 0; seed < 400 && !left.empty(); ++seed) {
    SCOPED_TRACE(seed);
    emulation().last_backward_entry = kBackwardKernels.size();
    check_backward<T, Host>(seed, seed % 2 == 0, workspace);
    left.erase(emulation().last_backward_entry);
  }
  EXPECT_EQ(left, std::set<std::size_t>{});
}

TEST(BackwardKernelList, EveryEntryIsChosenAndRightForEachOfItsTypes) {
  expect_random_calls_to_reach_every_entry<bfloat16>();
  expect_random_calls_to_reach_every_entry<float16>();
  expect_random_calls_to_reach_every_entry<float>();
  expect_random_calls_to_reach_every_entry<double>();
}

}  // namespace
}  // namespace ropewalk::test
