#include "support/random_backward.hpp"
#include "support/refusal.hpp"

namespace ropewalk::test {
namespace {

ROPEWALK_SPACE_SUITE(BackwardPass);

// The reference has the kernels' formula for a gradient, so this derives it in another way.
TEST(BackwardReference, GivesTheSlopesOfTheForwardReference) {
  Random random(1);
  const Values cos_sin = exact_noise(random, 4);
  const Values dy = exact_noise(random, 12);
  Values x = exact_noise(random, 12);
  Values gains = exact_noise(random, 12);
  Values biases = exact_noise(random, 12);
  const ExactToken token{2, 6, x.data(), gains.data(), 12, biases.data(), 12, dy.data()};
  for (int variant = 0; variant < 32; ++variant) {
    SCOPED_TRACE(variant);
    const auto has = [&](int bit) { return (variant >> bit) % 2 == 1; };
    const reference::Steps steps{.norm = {has(0), has(1), has(2), has(3), 0.25},
                                 .rotation = {4, 1, has(4), cos_sin.data()},
                                 .is_backward = true};
    const auto slope_along = [&](double& value) {
      const double start = value;
      double slope = 0;
      for (const double step : {-1e-6, 1e-6}) {
        value = start + step;
        token.for_each(steps, [&](const auto& exact, std::int64_t h, int d) {
          slope += dy[6 * h + d] * exact.result(h, d).exact / (2 * step);
        });
      }
      value = start;
      return slope;
    };
    token.for_each(steps, [&](const auto& exact, std::int64_t h, int d) {
      EXPECT_NEAR(exact.input_gradient(h, d).exact, slope_along(x[6 * h + d]), 1e-6);
      if (!steps.norm.exists) return;
      EXPECT_NEAR(exact.gain_gradient(h, d).exact, slope_along(gains[6 * h + d]), 1e-6);
      EXPECT_NEAR(exact.bias_gradient(h, d).exact, slope_along(biases[6 * h + d]), 1e-6);
    });
  }
}

TYPED_TEST(BackwardPass, MatchesTheReference) {
  const auto workspace = make_workspace(TypeParam());
  for (std::uint64_t seed = 0; seed < 160 && !this->HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    if (seed % 4 < 2) check_backward<bfloat16, TypeParam>(seed, false, workspace);
    if (seed % 4 == 2) check_backward<float, TypeParam>(seed, false, workspace);
    if (seed % 8 == 3) check_backward<float16, TypeParam>(seed, false, workspace);
    if (seed % 8 == 7) check_backward<double, TypeParam>(seed, false, workspace);
  }
}

TYPED_TEST(BackwardPass, ANormSpansManyHeads) {
  const auto workspace = make_workspace(TypeParam());
  for (std::uint64_t seed = 0; seed < 24 && !this->HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    if (seed % 2 == 0) check_backward<bfloat16, TypeParam>(seed, true, workspace);
    if (seed % 2 == 1) check_backward<float, TypeParam>(seed, true, workspace);
  }
}

// Equal terms make the roundings of a running sum all go one way.
TYPED_TEST(BackwardPass, TheErrorOfANormAcrossHeadsDoesNotGrowWithThem) {
  constexpr std::int64_t heads = 400;
  constexpr std::int64_t width = 62;
  using Heads = LaidOut<float, 3, TypeParam>;
  const Heads x{{0.7F}, {1, heads, width}};
  const Heads gradient{{1}, {1, heads, width}};
  const auto unturned = computed_angles(make_phase_steps(TypeParam(), make_frequencies(2, 100)),
                                        filled<int*, TypeParam>(Values{0}, 1));
  apply_rope_backward(TypeParam(), gradient.view, unturned,
                      {.q_norm = RmsNorm{.epsilon = 0, .across_heads = true}},
                      {.q_norm = {x.view}});
  // The norm of equal values does not change when they all do.
  for (const double dx : gradient.values()) ASSERT_NEAR(dx, 0, 2e-6);
}

TYPED_TEST(BackwardPass, AWeightsGradientIsTheSameOnEveryRunWhateverTheWorkspaceHeld) {
  Random random(1);
  const std::int64_t tokens = 150;
  const auto noise = [&] {
    return filled<bfloat16***, TypeParam>(exact_noise(random, 1001), tokens, 2, 64);
  };
  const auto x = noise();
  const auto dy = noise();
  const auto dx = noise();
  const auto cos = filled<bfloat16**, TypeParam>(exact_noise(random, 77), tokens, 32);
  const auto weight = filled<bfloat16*, TypeParam>({1, 2, 3}, 64);
  const auto workspace = make_workspace(TypeParam());
  const auto run = [&](const auto& angles, double rubbish) {
    Kokkos::deep_copy(workspace, rubbish);
    const auto sums = filled<float*, TypeParam>({rubbish}, 64);
    apply_rope_backward(TypeParam(), into(dx, dy), angles, {.q_norm = RmsNorm{weight}},
                        {.q_norm = {x, sums}, .workspace = workspace});
    return values_of(sums);
  };
  const Values first = run(token_angles(cos, cos), 0);
  EXPECT_EQ(run(token_angles(cos, cos), std::numeric_limits<double>::quiet_NaN()), first);
  const auto wide = filled<float**, TypeParam>(values_of(cos), tokens, 32);
  EXPECT_EQ(run(token_angles(wide, wide), 1e30), first);
}

TEST(BackwardPassOnTheHost, MistakesAreRefusedBeforeAnythingIsWritten) {
  using Host = Kokkos::DefaultHostExecutionSpace;
  const auto ones = [](int heads) { return filled<float***, Host>({1}, 1, heads, 2); };
  const auto dq = ones(2);
  const auto x = ones(2);
  const auto weight = filled<float*, Host>({1}, 2);
  const auto sums = filled<float*, Host>({1}, 2);
  const auto workspace = make_workspace(Host());
  const auto half = filled<float**, Host>({0.5}, 1, 1);
  const RopeOptions with_norm{.q_norm = RmsNorm{weight}};
  const auto run = [&](const RopeOptions& options, const Gradients& gradients) {
    apply_rope_backward(Host(), dq, token_angles(half, half), options, gradients);
  };
  EXPECT_REFUSED("q_norm is set, which needs the norm's input", run(with_norm, {}));
  EXPECT_REFUSED("q_norm is not set", run({}, {{x}}));
  EXPECT_REFUSED("q_norm's input has 1 heads; it needs 2", run(with_norm, {{ones(1)}}));
  EXPECT_REFUSED("q_norm's input overlaps dq", run(with_norm, {{dq}}));
  EXPECT_REFUSED("needs a workspace from make_workspace", run(with_norm, {{x, sums}}));
  EXPECT_REFUSED("weight overlaps q_norm", run(with_norm, {{x, weight}, {}, workspace}));
  EXPECT_REFUSED("the norm has no such member", run(with_norm, {{x, {}, sums}, {}, workspace}));
  EXPECT_REFUSED("weight has 3 elements",
                 run(with_norm, {{x, filled<float*, Host>({1}, 3)}, {}, workspace}));
  EXPECT_REFUSED("position_scale is set", run({.position_scale = PositionScale{}}, {}));
  EXPECT_THAT(values_of(dq), testing::Each(1));
}

}  // namespace
}  // namespace ropewalk::test
