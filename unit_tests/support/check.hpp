#pragma once

#include <gtest/gtest.h>

#include <tuple>

#include "support/backend.hpp"
#include "support/reference.hpp"

namespace ropewalk::test {

/// Runs a scenario and checks every byte of its buffers, its Status and what it throws.
Verdict check(const Backend& backend, const Scenario& scenario);

/// Checks both scenarios, and that their results have the same bits.
testing::AssertionResult agree(const Backend& backend, const Scenario& scenario,
                               const Backend& other_backend, const Scenario& other);

/// A suite that runs on every execution space with every activation type.
class ScenarioTest : public testing::TestWithParam<std::tuple<const Backend*, Kind>> {
 protected:
  [[nodiscard]] static const Backend& backend() { return *std::get<0>(GetParam()); }

  /// Right in every layout and as separate calls, always with the same bits.
  static void expect_right(Scenario scenario);

  /// Right as it is laid out, with the bits of `plain`.
  static void expect_same(Scenario scenario, Scenario plain);
};

std::vector<ScenarioTest::ParamType> spaces_and_types();
std::string name_of_case(const testing::TestParamInfo<ScenarioTest::ParamType>& info);

}  // namespace ropewalk::test

// NOLINTBEGIN(bugprone-macro-parentheses): Name is declared here.
#define ROPEWALK_SCENARIO_SUITE(Name) \
  using Name = ScenarioTest;          \
  INSTANTIATE_TEST_SUITE_P(, Name, testing::ValuesIn(spaces_and_types()), name_of_case)
// NOLINTEND(bugprone-macro-parentheses)
