#include <cmath>
#include <numbers>

#include "support/random.hpp"
#include "support/views.hpp"

namespace ropewalk::test {
namespace {

/// The cosines, then the sines, that an angle source gives each token.
template <class Exec, class Source>
std::vector<double> cos_and_sin(const Source& angles, std::size_t tokens, std::size_t pairs) {
  std::vector<double> unit(2 * pairs, 0.0);
  std::fill_n(unit.begin(), pairs, 1.0);
  const auto q = filled<float***, Exec>(unit, tokens, 1, 2 * pairs);
  apply_rope(Exec(), q, angles);
  return values_of(q);
}

std::vector<double> exact(const Frequencies& frequencies,
                          const std::vector<std::int64_t>& positions) {
  std::vector<double> values;
  for (const long double position : positions) {
    for (const double radians : frequencies.radians)
      values.push_back(double(std::cos(position * radians)));
    for (const double radians : frequencies.radians)
      values.push_back(double(std::sin(position * radians)));
  }
  return values;
}

/// With 2^-32 of a turn for each position, the positions are all the phases that a kernel can see.
template <class Exec>
double worst_error_over_phases(std::int64_t step) {
  constexpr double radians = 2 * std::numbers::pi * 0x1p-32;
  constexpr int pairs = kIsHost<Exec> ? 16 : 4;
  const std::int64_t batch = kIsHost<Exec> ? 1 << 16 : 1 << 24;
  const auto steps = make_phase_steps(Exec(), Frequencies{std::vector(pairs, radians)});
  const Dense<float***, Exec> q("q", batch, 1, 2 * pairs);
  const Dense<std::int64_t*, Exec> positions("positions", batch);
  const Kokkos::RangePolicy<Exec> tokens(0, batch);
  double worst = 0;
  for (std::int64_t first = 0; first < (1LL << 32); first += batch * step) {
    Kokkos::parallel_for(
        tokens, KOKKOS_LAMBDA(int t) {
          positions.data()[t] = (first + t * step) % (1LL << 32);
          q.data()[t * 2 * pairs] = 1;
          q.data()[t * 2 * pairs + pairs] = 0;
        });
    apply_rope(Exec(), q, computed_angles(steps, positions));
    double here = 0;
    Kokkos::parallel_reduce(
        tokens,
        KOKKOS_LAMBDA(int t, double& most) {
          const double angle = static_cast<double>(positions.data()[t]) * radians;
          const float* pair = q.data() + t * 2 * pairs;
          const double error = fmax(fabs(pair[0] - cos(angle)), fabs(pair[pairs] - sin(angle)));
          most = error <= most ? most : error;
        },
        Kokkos::Max<double>(here));
    worst = std::max(worst, here);
  }
  return worst;
}

ROPEWALK_SPACE_SUITE(Accuracy);

TYPED_TEST(Accuracy, ComputedAnglesAtAnyPosition) {
  Random random(1);
  std::vector<std::int64_t> positions{
      0, 1, 131071, 1048575, (1LL << 31) - 1, 1LL << 31, (1LL << 32) - 1};
  while (positions.size() < 1000)
    positions.push_back(random.between(0, 1LL << random.between(8, 31)));
  Frequencies frequencies = make_frequencies(128, 1e4);
  frequencies.radians.back() = -7.25;
  const auto steps = make_phase_steps(TypeParam(), frequencies);
  EXPECT_THAT(cos_and_sin<TypeParam>(computed_angles(steps, indices<TypeParam>(positions)),
                                     positions.size(), 64),
              near(exact(frequencies, positions), 1e-6));
}

TYPED_TEST(Accuracy, ComputedAnglesAtEveryPhase) {
  const double worst = worst_error_over_phases<TypeParam>(is_exhaustive<TypeParam>() ? 1 : 4099);
  testing::Test::RecordProperty("worst_error", testing::PrintToString(worst));
  EXPECT_LT(worst, 0.99e-6);  // The phase itself is off by less than 1e-8.
}

TYPED_TEST(Accuracy, TablesAtLatePositions) {
  const Frequencies frequencies = make_frequencies(4, 1e4, LinearScaling{3});
  const std::vector<std::int64_t> positions{131071, 1048575};
  const auto table = make_table(TypeParam(), frequencies, 1 << 20);
  EXPECT_THAT(cos_and_sin<TypeParam>(table_angles(table, indices<TypeParam>(positions)), 2, 2),
              near(exact(frequencies, positions), 3.1e-8));
}

TYPED_TEST(Accuracy, ScoresDependOnlyOnDistance) {
  Random random(2);
  std::vector<double> query(64);
  std::vector<double> key(64);
  const auto steps = make_phase_steps(TypeParam(), make_frequencies(64, 5e5, Llama3Scaling{}));
  for (int trial = 0; trial < 50; ++trial) {
    for (double& x : query) x = random.real(-1, 1);
    for (double& x : key) x = random.real(-1, 1);
    const RopeOptions options{.pairing = random.pick({Pairing::half_split, Pairing::interleaved})};
    const std::int64_t distance = random.between(0, 100'000);
    const std::int64_t late = random.between(0, 1LL << 31);
    const auto q = filled<float***, TypeParam>(query, 2, 1, 64);
    const auto k = filled<float***, TypeParam>(key, 2, 1, 64);
    apply_rope(TypeParam(), q,
               computed_angles(steps, indices<TypeParam>({distance, late + distance})), options);
    apply_rope(TypeParam(), k, computed_angles(steps, indices<TypeParam>({0, late})), options);
    const auto qs = values_of(q);
    const auto ks = values_of(k);
    double difference = 0;
    for (std::size_t d = 0; d < 64; ++d) difference += qs[d] * ks[d] - qs[64 + d] * ks[64 + d];
    EXPECT_NEAR(difference, 0, 2e-5);
  }
}

}  // namespace
}  // namespace ropewalk::test
