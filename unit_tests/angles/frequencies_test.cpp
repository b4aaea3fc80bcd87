#include "ropewalk/frequencies.hpp"

#include <cmath>

#include "ropewalk/axis_map.hpp"
#include "support/refusal.hpp"

namespace ropewalk::test {
namespace {

using testing::ElementsAre;

/// Each frequency over its unscaled value.
std::vector<double> ratios(std::int64_t rotary_dim, double base, const Scaling& scaling) {
  std::vector<double> scaled = make_frequencies(rotary_dim, base, scaling).radians;
  const std::vector<double> plain = make_frequencies(rotary_dim, base).radians;
  for (std::size_t i = 0; i < scaled.size(); ++i) scaled[i] /= plain[i];
  return scaled;
}

std::vector<int> axes_of(const AxisMap& map) {
  std::vector<int> axes(map.pairs());
  for (int pair = 0; pair < map.pairs(); ++pair) axes[pair] = map.axis_of(pair);
  return axes;
}

TEST(Frequencies, DefaultAndLinear) {
  EXPECT_THAT(make_frequencies(4, 16).radians, ElementsAre(1, 0.25));
  EXPECT_THAT(make_frequencies(4, 16, LinearScaling{2}).radians, ElementsAre(0.5, 0.125));
}

TEST(Frequencies, NtkDividesTheLastPairByAlpha) {
  const auto ratio = ratios(64, 1e4, NtkScaling{8});
  EXPECT_EQ(ratio.front(), 1);
  EXPECT_NEAR(ratio.back(), 0.125, 1e-14);
}

TEST(Frequencies, TheCallerPicksTheRegime) {
  EXPECT_THAT(ratios(8, 1e4, DynamicNtkScaling{2, 100, 100}), testing::Each(1));
  EXPECT_NEAR(ratios(8, 1e4, DynamicNtkScaling{2, 100, 200}).back(), 1.0 / 3, 1e-14);
  LongRopeScaling longrope{.factor = 16,
                           .original_max_positions = 256,
                           .short_factors = {1, 2},
                           .long_factors = {4, 8},
                           .seq_len = 256};
  EXPECT_THAT(ratios(4, 16, longrope), ElementsAre(1, 0.5));
  longrope.seq_len = 257;
  EXPECT_THAT(ratios(4, 16, longrope), ElementsAre(0.25, 0.125));
  EXPECT_DOUBLE_EQ(make_frequencies(4, 16, longrope).magnitude, std::sqrt(1.5));
}

TEST(Frequencies, YarnRampWithoutTruncation) {
  const auto ratio = ratios(
      64, 150000, YarnScaling{.factor = 2, .original_max_positions = 4096, .truncate = false});
  for (int pair = 0; pair < 32; ++pair) {
    const double ramp = std::fmin(std::fmax((pair - 8.0928) / (17.3980 - 8.0928), 0), 1);
    EXPECT_NEAR(ratio[pair], 1 - ramp / 2, 1e-5) << pair;
  }
}

TEST(Frequencies, YarnMagnitudes) {
  YarnScaling yarn{.factor = 16, .original_max_positions = 4096};
  EXPECT_NEAR(make_frequencies(64, 1e4, yarn).magnitude, 1.27726, 1e-5);
  EXPECT_EQ(softmax_factor(yarn), 1);
  yarn.mscale = yarn.mscale_all_dim = 1;
  EXPECT_EQ(make_frequencies(64, 1e4, yarn).magnitude, 1);
  EXPECT_NEAR(softmax_factor(yarn), 1.27726 * 1.27726, 1e-4);
  yarn.mscale = 0;
  yarn.attention_factor = 1;
  EXPECT_EQ(make_frequencies(64, 1e4, yarn).magnitude, 1);
}

TEST(Frequencies, Llama3KeepsBlendsAndDivides) {
  const auto ratio = ratios(64, 500000, Llama3Scaling{.factor = 32});
  for (int pair = 0; pair < 32; ++pair) {
    EXPECT_EQ(ratio[pair] == 1, pair <= 14) << pair;
    EXPECT_EQ(ratio[pair] == 1.0 / 32, pair >= 18) << pair;
  }
}

TEST(Frequencies, RefuseNonsense) {
  EXPECT_REFUSED("rotary_dim is 7", make_frequencies(7, 1e4));
  EXPECT_REFUSED("rotary_dim is 1099511627776", make_frequencies(1LL << 40, 1e4));
  EXPECT_REFUSED("base is -1", make_frequencies(8, -1));
  EXPECT_REFUSED("factor is 0", make_frequencies(8, 1e4, LinearScaling{0}));
  EXPECT_REFUSED("original_max_positions is 0", make_frequencies(8, 1e4, YarnScaling{}));
  EXPECT_REFUSED("short_factors has 0 values", make_frequencies(8, 1e4, LongRopeScaling{2, 16}));
}

TEST(AxisMaps, SectionedAndInterleaved) {
  EXPECT_THAT(axes_of(AxisMap::sectioned({1, 2, 3})), ElementsAre(0, 1, 1, 2, 2, 2));
  EXPECT_THAT(axes_of(AxisMap::interleaved({4, 2, 1})), ElementsAre(0, 1, 2, 0, 1, 0, 0));
  EXPECT_REFUSED("pair 1 has axis 4", AxisMap({0, 4}));
  EXPECT_REFUSED("600 pairs", AxisMap::sectioned({300, 300}));
}

}  // namespace
}  // namespace ropewalk::test
