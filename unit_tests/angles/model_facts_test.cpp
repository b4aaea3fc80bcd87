// What a config or a scheme knows reaches the call, and a call that contradicts it is refused.
#include <ropewalk/device.hpp>

#include "support/refusal.hpp"
#include "support/views.hpp"

namespace ropewalk::test {
namespace {

RopeConfig config_of(const std::string& type, const std::string& keys = R"("head_dim": 8)") {
  return parse_config(R"({"model_type": ")" + type + R"(", )" + keys + "}");
}

template <class Exec, class Space>
std::vector<double> rotated(const Angles<Space>& angles, int width,
                            const RopeOptions& options = {}) {
  const auto q = filled<float***, Exec>({1, 2, 3}, 1, 2, width);
  apply_rope(Exec(), q, angles, options);
  return values_of(q);
}

template <class Exec, class Space>
std::int64_t skipped_tokens(const Angles<Space>& angles, int tokens) {
  Status status;
  apply_rope(Exec(), filled<float***, Exec>({1}, tokens, 1, 8), angles, {.status = &status});
  return status.take(Exec()).count;
}

/// Computed, and from a table in each way that it may be held.
template <class Exec>
auto every_angles(const Frequencies& frequencies) {
  const Exec exec;
  const auto five = indices<Exec>({5});
  const auto table = make_table(exec, frequencies, 8);
  const Dense<const float**, Exec> view = table;
  return std::vector<Angles<typename Exec::memory_space>>{
      computed_angles(make_phase_steps(exec, frequencies), five), table_angles(table, five),
      table_angles(view, five),
      table_angles(Kokkos::subview(table, std::pair(0, 6), Kokkos::ALL), five),
      table_angles(make_stacked_table(exec, frequencies, 8, {1, 2}), five,
                   by_adapter(indices<Exec>({0})))};
}

ROPEWALK_SPACE_SUITE(Facts);

TYPED_TEST(Facts, ThePairingIsTheConfigs) {
  const Frequencies cohere = config_of("cohere").frequencies;
  const auto expected = rotated<TypeParam>(every_angles<TypeParam>({cohere.radians}).front(), 8,
                                           {.pairing = Pairing::interleaved});
  for (const auto& angles : every_angles<TypeParam>(cohere)) {
    EXPECT_THAT(rotated<TypeParam>(angles, 8), near(expected, 1e-5));
    EXPECT_REFUSED("these angles' model has interleaved",
                   rotated<TypeParam>(angles, 8, {.pairing = Pairing::half_split}));
  }
}

TYPED_TEST(Facts, HeadsHaveTheConfigsSizeOrEndInIt) {
  const Frequencies deepseek = config_of("deepseek_v3", R"("qk_rope_head_dim": 8)").frequencies;
  for (const auto& angles : every_angles<TypeParam>(deepseek)) {
    EXPECT_REFUSED("q has heads of 24; this model's have 8", rotated<TypeParam>(angles, 24));
    EXPECT_REFUSED("heads of 24", rotated<TypeParam>(angles, 24, {.rotary_offset = 8}));
    EXPECT_EQ(rotated<TypeParam>(angles, 24, {.rotary_offset = 16})[15], 1);
  }
}

TYPED_TEST(Facts, TheChannelsThatRotateMayBeCutFromAHead) {
  const auto angles = every_angles<TypeParam>(config_of("phi").frequencies).front();
  const auto q = filled<float***, TypeParam>({1, 2, 3}, 1, 2, 8);
  apply_rope(TypeParam(), Kokkos::subview(q, Kokkos::ALL, Kokkos::ALL, std::pair(0, 4)), angles);
  EXPECT_EQ(values_of(q), rotated<TypeParam>(angles, 8));
  EXPECT_REFUSED("heads of 4", rotated<TypeParam>(angles, 4));
  const auto steps = make_phase_steps(TypeParam(), config_of("phi").frequencies);
  const auto two = computed_angles(steps, indices<TypeParam>({5, 6}));
  EXPECT_REFUSED("heads of 4",
                 apply_rope(TypeParam(), Dense<float***, TypeParam>("q", 2, 1, 4), two));
  EXPECT_REFUSED("heads of 4",
                 apply_rope(TypeParam(), bhsd(Dense<float****, TypeParam>("q", 1, 3, 2, 4)), two));
}

TYPED_TEST(Facts, AGridsFrequenciesNeedTheirAxes) {
  for (const auto& angles : every_angles<TypeParam>(make_grid_frequencies({4, 4}, 100).frequencies))
    EXPECT_REFUSED("a position on each axis", rotated<TypeParam>(angles, 8));
}

TYPED_TEST(Facts, APositionBeyondTheRegimeIsABadIndex) {
  const TypeParam exec;
  const auto longrope = [](std::int64_t seq_len) {
    return make_frequencies(8, 100, LongRopeScaling{4, 16, {1, 1, 1, 1}, {1, 2, 3, 4}, seq_len});
  };
  const auto dynamic = [](std::int64_t seq_len) {
    return make_frequencies(8, 100, DynamicNtkScaling{2, 16, seq_len});
  };
  const auto positions = indices<TypeParam>({15, 16, 39, 40});
  for (const auto& [frequencies, beyond] :
       std::vector<std::pair<Frequencies, int>>{{longrope(0), 3},
                                                {longrope(17), 0},
                                                {dynamic(0), 3},
                                                {dynamic(9), 3},
                                                {dynamic(40), 1}}) {
    const auto steps = make_phase_steps(exec, frequencies);
    EXPECT_EQ(skipped_tokens<TypeParam>(computed_angles(steps, positions), 4), beyond);
    EXPECT_EQ(skipped_tokens<TypeParam>(computed_angles(steps, grid_positions(positions)), 4),
              beyond);
    Status status;
    shift_keys(exec, computed_angles(steps, positions),
               paged_cache(nhd_pages(Dense<float****, TypeParam>("keys", 1, 4, 1, 8))),
               slot_mapping(indices<TypeParam>({0, 1, 2, 3})), {.status = &status});
    EXPECT_EQ(status.take(exec).count, beyond);
  }
  EXPECT_REFUSED("hold only for the positions below 16", make_table(exec, longrope(0), 17));

  // With a regime for each adapter, each token has its own limit.
  const auto both = make_phase_steps(exec, {longrope(0), longrope(17)});
  const auto of_adapters = [&](const std::vector<std::int64_t>& adapters) {
    return computed_angles(both, indices<TypeParam>({40}),
                           by_adapter(indices<TypeParam>(adapters)));
  };
  EXPECT_EQ(skipped_tokens<TypeParam>(of_adapters({0}), 1), 1);
  EXPECT_EQ(
      rotated<TypeParam>(of_adapters({1}), 8),
      rotated<TypeParam>(
          computed_angles(make_phase_steps(exec, longrope(17)), indices<TypeParam>({40})), 8));
}

TEST(FactsDeathTest, TheyReachTheDeviceFunctions) {
  const FirstSpace exec;
  Frequencies cohere = config_of("cohere").frequencies;
  cohere.position_limit = 8;
  const auto steps = make_phase_steps(exec, cohere);
  const Table<const float, FirstSpace::memory_space> table = make_table(exec, cohere, 8);
  const auto expect_facts = [&](const auto& angles) {
    const auto heads = filled<float**, FirstSpace>({1, 2, 3}, 2, 8);
    device::rotate(heads, angles);
    EXPECT_THAT(values_of(heads),
                near(rotated<FirstSpace>(every_angles<FirstSpace>(cohere).front(), 8), 1e-5));
    EXPECT_DEATH(device::rotate(heads, angles, Pairing::half_split), "the pairing is not");
    EXPECT_DEATH(device::rotate(Dense<float*, FirstSpace>("wide", 16), angles), "size is not");
  };
  expect_facts(device::angles_at(steps, 5));
  expect_facts(device::angles_at(table, 5));
  EXPECT_DEATH(device::angles_at(steps, 8), "do not hold so far");
}

}  // namespace
}  // namespace ropewalk::test
