#include <cstdlib>
#include <string>

#include "support/check.hpp"

namespace ropewalk::test {
namespace {

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoull(text);
}

bool is_portable_to_the_bit(const Scenario& s) {
  return s.q_norm == NormKind::none && s.k_norm == NormKind::none && s.v_norm == NormKind::none &&
         !s.scales_by_position && !(s.rotates() && s.angles == AngleKind::computed);
}

class Property : public testing::TestWithParam<std::size_t> {};

INSTANTIATE_TEST_SUITE_P(, Property, testing::Range<std::size_t>(0, backends().size()),
                         [](const auto& space) { return backends()[space.param]->name(); });

// Each seed makes at least two calls: fused, and then rearranged as separate ones.
TEST_P(Property, RandomCallsMatchTheReferenceAndEachOther) {
  const Backend& backend = *backends()[GetParam()];
  const std::uint64_t first = setting("ROPEWALK_FIRST_SEED", 0);
  const std::uint64_t count = setting("ROPEWALK_RANDOM_SEEDS", 2000);
  int failures = 0;
  for (std::uint64_t seed = first; seed < first + count && failures < 8; ++seed) {
    Scenario scenario = random_scenario(seed);
    // A device aborts at a bad index if it has no Status.
    if (scenario.defect == Defect::loud_indices && !backend.is_host())
      scenario.defect = Defect::bad_indices;
    Scenario other = rearranged(scenario);
    if (scenario.defect != Defect::none) other.as_separate_calls = false;
    const bool across = seed % 2 == 0 && is_portable_to_the_bit(scenario);
    const auto result = agree(backend, scenario, across ? *backends().front() : backend, other);
    EXPECT_TRUE(result);
    failures += result ? 0 : 1;
  }
}

TEST_P(Property, EveryOperationIsRightWithEveryTypeCacheAndLayout) {
  int failures = 0;
  for (const Scenario& scenario : crossed_scenarios()) {
    const std::string failure = check(*backends()[GetParam()], scenario).failure;
    EXPECT_EQ(failure, "") << scenario;
    if (!failure.empty() && ++failures == 8) break;
  }
}

}  // namespace
}  // namespace ropewalk::test
