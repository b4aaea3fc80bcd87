#include <cmath>
#include <limits>
#include <numbers>

#include "support/laid_out.hpp"
#include "support/refusal.hpp"

namespace ropewalk::test {
namespace {

/// Turns the pair (1, 0) of every interleaved head, which leaves the cosines and sines.
template <class T, class Coordinate, class Exec>
void expect_angles(const std::vector<int>& widths, double scale, const Values& coordinates,
                   double tolerance) {
  const auto [frequencies, axis_map] = make_grid_frequencies(widths, 100, scale);
  const std::int64_t axes = std::ssize(widths);
  const std::int64_t length = std::ssize(coordinates) / axes;
  Values expected;
  for (std::int64_t row = 0; row < 2 * length * 3; ++row) {
    for (std::int64_t axis = 0; axis < axes; ++axis) {
      for (int j = 0; j < widths[axis] / 2; ++j) {
        const long double angle = coordinates[axis * length + row / 3 % length] * scale *
                                  std::pow(100.0L, -2.0L * j / widths[axis]);
        expected.insert(expected.end(), {double(std::cos(angle)), double(std::sin(angle))});
      }
    }
  }
  const auto steps = make_phase_steps(Exec(), frequencies);
  const auto x = filled<T****, Exec>({1, 0}, 2, length, 3, 2 * axis_map.pairs());
  const auto shared = filled<Coordinate***, Exec>(coordinates, axes, 1, length);
  apply_rope(Exec(), bshd(x), computed_angles(steps, grid_positions(shared, axis_map)),
             {.pairing = Pairing::interleaved});
  EXPECT_THAT(values_of(x), near(expected, tolerance));
}

ROPEWALK_SPACE_SUITE(Grids);

TYPED_TEST(Grids, CoordinatesMayBeSignedOrFractional) {
  const Values fractions{-0.75, 0.125, 0, 3.5, -17.25, 1, 0.5, -0.5, 2, -64, 9, 0.0625};
  for (const std::vector<int>& widths : {std::vector{32, 32}, {6, 10, 8}, {2, 2, 4, 2}, {16}}) {
    // From 2 pi on, the fraction of a turn alone would not do.
    for (const double scale : {1.0, 2 * std::numbers::pi, -50.0}) {
      expect_angles<float, float, TypeParam>(widths, scale, fractions, 2e-6);
      expect_angles<double, double, TypeParam>(widths, scale, fractions, 1e-11);
      expect_angles<bfloat16, bfloat16, TypeParam>(widths, scale, fractions, 2e-3);
    }
  }
  expect_angles<float, int, TypeParam>({8, 8}, 1, {-3, 2147483647, -2147483648.0, 7}, 2e-6);
  expect_angles<float, std::int64_t, TypeParam>({8, 8}, 1, {-3, 1000000, -70000, 7}, 2e-6);
}

TYPED_TEST(Grids, KnownBitsOfQwenVlAndDinoV3) {
  const auto first_pair = [](double scale, double row) {
    const auto [frequencies, axis_map] = make_grid_frequencies({2, 2}, 100, scale);
    const auto x = filled<bfloat16***, TypeParam>({1, 0, 0, 0}, 1, 1, 4);
    const auto at = grid_positions(filled<float**, TypeParam>({row, 0}, 2, 1), axis_map);
    apply_rope(TypeParam(), x, computed_angles(make_phase_steps(TypeParam(), frequencies), at));
    const auto found = elements_of(x);
    return std::array{detail::bit_cast<std::uint16_t>(found[0]),
                      detail::bit_cast<std::uint16_t>(found[2])};
  };
  EXPECT_THAT(first_pair(1, 2), testing::ElementsAre(0xBED5, 0x3F69));
  EXPECT_THAT(first_pair(2 * std::numbers::pi, -2.0 / 3), testing::ElementsAre(0xBF00, 0x3F5E));
}

TYPED_TEST(Grids, EachAdapterHasItsFrequenciesAndMagnitude) {
  const auto steps = make_phase_steps(
      TypeParam(), {Frequencies{{std::numbers::pi}}, Frequencies{{2 * std::numbers::pi}, 3}});
  const auto x = filled<float***, TypeParam>({1, 0}, 2, 1, 2);
  const auto at = grid_positions(filled<float*, TypeParam>({-0.5}, 2));
  apply_rope(TypeParam(), x, computed_angles(steps, at, by_adapter(indices<TypeParam>({0, 1}))));
  EXPECT_THAT(values_of(x), near({0, -1, -3, 0}, 4e-6));
}

TYPED_TEST(Grids, ACoordinateThatIsNoNumberInRangeIsABadIndex) {
  const auto steps = make_phase_steps(TypeParam(), Frequencies{{0}, 2});
  for (const double bad :
       {std::numeric_limits<double>::quiet_NaN(), -std::numeric_limits<double>::infinity(), 3e9}) {
    const auto x = filled<float***, TypeParam>({1}, 2, 1, 2);
    Status status;
    apply_rope(TypeParam(), x,
               computed_angles(steps, grid_positions(filled<float*, TypeParam>({-1, bad}, 2))),
               {.status = &status});
    EXPECT_THAT(to_string(status.take(TypeParam())),
                testing::HasSubstr("token 1 has a coordinate that is not a number from"));
    EXPECT_THAT(values_of(x), testing::ElementsAre(2, 2, 1, 1));
  }
}

TEST(GridsOnTheHost, MistakesAreRefused) {
  using Host = Kokkos::DefaultHostExecutionSpace;
  const auto x = filled<float***, Host>({1}, 1, 1, 2);
  const auto at = grid_positions(filled<float*, Host>({0.5}, 1));
  const auto steps = make_phase_steps(Host(), Frequencies{{1}});
  EXPECT_REFUSED("they need computed angles",
                 apply_rope(Host(), x, table_angles(filled<float**, Host>({1}, 1, 2), at)));
  EXPECT_REFUSED("no position_scale", apply_rope(Host(), x, computed_angles(steps, at),
                                                 {.position_scale = PositionScale{}}));
  EXPECT_REFUSED(
      "coordinates has type uint32",
      apply_rope(Host(), x,
                 computed_angles(steps, grid_positions(filled<unsigned*, Host>({1}, 1)))));
  EXPECT_REFUSED(
      "token 0 has a coordinate",
      apply_rope(Host(), x,
                 computed_angles(steps, grid_positions(filled<float*, Host>({1e30}, 1)))));
  EXPECT_REFUSED("a width is 3", make_grid_frequencies({4, 3}, 100));
  EXPECT_REFUSED("there are 5 sections", make_grid_frequencies({2, 2, 2, 2, 2}, 100));
}

}  // namespace
}  // namespace ropewalk::test
