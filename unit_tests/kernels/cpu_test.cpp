// What is particular to the CPU's mapping.
#include <bit>
#include <cfenv>
#include <cmath>

#include "support/check.hpp"
#include "support/views.hpp"

namespace ropewalk::test {
namespace {

using Host = Kokkos::DefaultHostExecutionSpace;

ROPEWALK_SCENARIO_SUITE(CpuMapping);

TEST_P(CpuMapping, LayoutLeftOverSeveralTilesOfTokensAndHeads) {
  for (const bool in_place : {true, false}) {
    const Scenario plain{.operation = Operation::rope_and_cache,
                         .tokens = 275,
                         .q_heads = 9,
                         .kv_heads = 1,
                         .head_size = 76,
                         .in_place = in_place,
                         .has_padding = true,
                         .fp8_output = !in_place,
                         .defect = Defect::bad_indices};
    Scenario left = plain;
    left.layout = Layout::left;
    expect_same(left, plain);
  }
}

TEST_P(CpuMapping, ThreadsShareTheHeadsOfFewTokens) {
  for (const std::int64_t tokens : {1, 3}) {
    expect_right({.operation = Operation::rope_and_cache,
                  .tokens = tokens,
                  .q_heads = 3,
                  .kv_heads = 3,
                  .k_norm = NormKind::native_weight,
                  .fp8_cache = true,
                  .scales = ScaleKind::per_head});
  }
}

TEST_P(CpuMapping, MoreNormsThanARegisterHoldsInPacksOfEachWidth) {
  for (const auto& [head_size, rotary_dim] : {std::pair(128, 64), {96, 96}, {80, 16}, {512, 128}}) {
    for (const bool interleaved : {false, true}) {
      expect_right({.tokens = 2,
                    .q_heads = 19,
                    .kv_heads = 1,
                    .head_size = head_size,
                    .rotary_dim = rotary_dim,
                    .interleaved = interleaved,
                    .q_norm = NormKind::float_weight});
    }
  }
}

TEST(CpuKernel, KeepsAnyNanOfAWeightThroughTheRotation) {
  const auto q = filled<bfloat16***, Host>({1}, 1, 1, 64);
  const auto weight = filled<float*, Host, float>({std::bit_cast<float>(0x7fffffff)}, 64);
  const auto angles = filled<float**, Host>({0.5}, 1, 32);
  apply_rope(Host(), q, token_angles(angles, angles), {.q_norm = RmsNorm{weight}});
  EXPECT_THAT(values_of(q), testing::Each(testing::IsNan()));
}

TEST(CpuKernel, KeepsAnyNanOfAnAngle) {
  const auto q = filled<bfloat16***, Host>({1}, 1, 1, 64);
  const auto angles = filled<float**, Host, float>({std::bit_cast<float>(0x7fffffff)}, 1, 32);
  apply_rope(Host(), q, token_angles(angles, angles));
  EXPECT_THAT(values_of(q), testing::Each(testing::IsNan()));
}

TEST(CpuKernel, RoundsToNearestWhateverTheCallersModeAndKeepsThatMode) {
  const auto q = filled<float***, Host>({1 + 0x1p-23}, 1, 1, 64);
  const auto cos = filled<float**, Host>({1 + 0x1p-23}, 1, 32);
  const auto sin = filled<float**, Host>({0}, 1, 32);
  std::fesetround(FE_UPWARD);
  apply_rope(Host(), q, token_angles(cos, sin));
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(mode, FE_UPWARD);
  EXPECT_THAT(values_of(q), testing::Each(1 + 0x1p-22));
}

}  // namespace
}  // namespace ropewalk::test
