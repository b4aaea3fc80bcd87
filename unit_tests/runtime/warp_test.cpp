#include "support/views.hpp"

#ifdef ROPEWALK_HAS_DEVICE
#include "arch/launch.hpp"

namespace ropewalk::test {
namespace {

using Device = Kokkos::DefaultExecutionSpace;

struct AskTheMirroredLane {
  Dense<int*, Device> answers;
  std::uint32_t last_lane;

  template <class Warp>
  KOKKOS_FUNCTION void operator()(std::uint32_t thread, const Warp& warp) const {
    answers(thread) =
        static_cast<int>(warp.shuffle(static_cast<float>(thread), last_lane - warp.lane()));
  }
};

template <class ForEachThread>
void expect_mirrored(std::uint32_t lanes, const ForEachThread& for_each_thread) {
  const std::uint32_t threads = lanes * 200'001;  // Far more than a GPU runs at once.
  const AskTheMirroredLane functor{Dense<int*, Device>("answers", threads), lanes - 1};
  for_each_thread(Device(), "test", threads, functor);
  const std::vector<int> answers = elements_of(functor.answers);
  for (std::uint32_t i = 0; i < threads; ++i) {
    ASSERT_EQ(answers[i], static_cast<int>(i ^ (lanes - 1)));
  }
}

TEST(GpuLaunch, NeighbouringThreadsAreTheLanesOfAWarp) {
  namespace backend = detail::gpu_backend;
  namespace portable = detail::portable;
  using detail::LaunchBounds;
  expect_mirrored(backend::kWarpSize, backend::for_each_thread<LaunchBounds{}, AskTheMirroredLane>);
  expect_mirrored(backend::kWarpSize,
                  backend::for_each_thread<LaunchBounds{32}, AskTheMirroredLane>);
  expect_mirrored(portable::kWarpSize,
                  portable::for_each_thread<LaunchBounds{}, AskTheMirroredLane>);
}

struct AddUpAWarp {
  Dense<int*, Device> answers;

  template <class Team>
  KOKKOS_FUNCTION void operator()(const Team& team, int& /*scratch*/) const {
    const std::uint32_t thread = team.league_rank() * team.team_size() + team.team_rank();
    auto sum = static_cast<float>(team.team_rank());
    for (std::uint32_t distance = 1; distance < 32; distance *= 2)
      sum += team.shuffle_xor(sum, distance);
    answers(thread) = static_cast<int>(sum);
  }
};

TEST(GpuLaunch, NeighbouringRanksOfATeamAreTheLanesOfAWarp) {
  constexpr detail::League league{20'001, 192};
  const AddUpAWarp functor{Dense<int*, Device>("answers", league.teams * league.team_size)};
  detail::gpu_backend::for_each_team<detail::LaunchBounds{256}, int>(Device(), "test", league,
                                                                     functor);
  const std::vector<int> answers = elements_of(functor.answers);
  for (std::size_t i = 0; i < answers.size(); ++i) {
    const auto first = static_cast<int>(i % league.team_size / 32 * 32);
    ASSERT_EQ(answers[i], 32 * first + 31 * 16);
  }
}

}  // namespace
}  // namespace ropewalk::test
#endif
