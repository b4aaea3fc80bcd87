#include "support/backward_reference.hpp"
#include "support/laid_out.hpp"
#include "support/refusal.hpp"

namespace ropewalk::test {
namespace {

template <class T>
constexpr double kUnitRoundoff = sizeof(T) == 2 ? 0x1p-8 : (sizeof(T) == 4 ? 0x1p-18 : 0x1p-44);

/// Within a share of the largest expected value.
void expect_close(const Values& found, const Values& expected, double share, const char* what) {
  double largest = 1;
  for (const double value : expected) largest = std::max(largest, std::abs(value));
  ASSERT_EQ(found.size(), expected.size()) << what;
  for (std::size_t i = 0; i < found.size(); ++i) {
    ASSERT_NEAR(found[i], expected[i], share * largest) << what << ", element " << i;
  }
}

struct BackwardShape {
  std::int64_t sequences;
  std::int64_t length;
  std::int64_t width;
  bool is_plain;
  bool has_wide_spans = false;  ///< Which a warp cannot hold.
};

/// q or k, with a random norm.
template <class T, class Exec>
struct BackwardPart {
  using Batch = LaidOut<T, 4, Exec>;
  using Weights = LaidOut<float, 2, Exec>;
  using Sums = LaidOut<double, 2, Exec>;

  Random& random;
  BackwardShape shape;
  std::int64_t heads = random.between(1, shape.has_wide_spans ? 14 : 3);
  std::int64_t channels = heads * shape.width;
  typename Batch::Extents extents{shape.sequences, shape.length, heads, shape.width};
  Values x = exact_noise(random, shape.sequences* shape.length* channels + 1);
  Values dy = exact_noise(random, std::ssize(x));
  Random* layout = random.one_in(shape.has_wide_spans ? 6 : 2) ? &random : nullptr;
  Batch input{x, extents, layout};
  Batch gradient{dy, extents, layout};
  Batch out = random.one_in(2) ? gradient : Batch(dy, extents, layout);

  bool across_heads =
      shape.has_wide_spans ? !random.one_in(5) : !shape.is_plain && random.one_in(3);
  bool for_each_head = across_heads || (!shape.is_plain && random.one_in(2));
  typename Weights::Extents weight_extents{for_each_head ? heads : 1, shape.width};
  Values gains = exact_noise(random, weight_extents[0] * shape.width);
  Weights weights{gains, weight_extents};
  Sums of_weights{{7}, weight_extents, layout};
  Sums of_biases{{7}, weight_extents, layout};
  bool has_bias = !shape.is_plain && random.one_in(2);
  std::optional<RmsNorm> norm = choose_norm();

  template <class Member, class View>
  [[nodiscard]] Member shaped(const View& view) const {
    return for_each_head ? Member(view) : Member(Kokkos::subview(view, 0, Kokkos::ALL));
  }

  std::optional<RmsNorm> choose_norm() {
    if (random.one_in(5)) return std::nullopt;
    return RmsNorm{.weight = shaped<NormWeight>(weights.view),
                   .epsilon = 0.25,
                   .unit_offset = random.one_in(3),
                   .subtract_mean = !shape.is_plain && !across_heads && random.one_in(2),
                   .bias = has_bias ? shaped<NormWeight>(weights.view) : NormWeight(),
                   .across_heads = across_heads,
                   .after_rotation = !shape.is_plain && random.one_in(3)};
  }

  [[nodiscard]] NormGradients gradients() const {
    using Written = decltype(NormGradients::weight);
    if (!norm) return {};
    return {bshd(input.view), shaped<Written>(of_weights.view),
            has_bias ? shaped<Written>(of_biases.view) : Written()};
  }

  [[nodiscard]] Values folded(const Values& sums) const {
    Values total(gains.size());
    for (std::size_t i = 0; i < sums.size(); ++i) total[i % total.size()] += sums[i];
    return total;
  }

  /// A negative position is a bad one, whose token is left as it is.
  void check(const RopeOptions& options, const Frequencies& frequencies,
             const Values& positions) const {
    const RmsNorm steps = norm.value_or(RmsNorm{});
    BackwardReference reference{heads,
                                shape.width,
                                options.rotary_offset,
                                options.pairing == Pairing::interleaved,
                                norm.has_value(),
                                steps.subtract_mean,
                                steps.across_heads,
                                steps.after_rotation,
                                steps.epsilon,
                                Values(channels),
                                Values(channels),
                                Values(channels)};
    for (std::int64_t i = 0; i < channels; ++i)
      reference.gains[i] = gains[i % gains.size()] + (steps.unit_offset ? 1 : 0);
    Values expected;
    for (std::int64_t token = 0; token < shape.sequences * shape.length; ++token) {
      const auto row = [&](const Values& all) {
        return Values(&all[token * channels], &all[(token + 1) * channels]);
      };
      const double position = positions[token % shape.length];
      Values angles = frequencies.radians;
      for (double& angle : angles) angle *= options.inverse ? -position : position;
      const Values dx =
          position < 0 ? row(dy) : reference.run(row(x), row(dy), angles, frequencies.magnitude);
      expected.insert(expected.end(), dx.begin(), dx.end());
    }
    expect_close(out.values(), expected, kUnitRoundoff<T>, "the input's gradient");
    if (!norm) return;
    const double share = kUnitRoundoff<std::conditional_t<sizeof(T) == 8, double, float>>;
    expect_close(of_weights.values(), folded(reference.of_gains), share, "the weight's gradient");
    if (has_bias)
      expect_close(of_biases.values(), folded(reference.of_biases), share, "the bias's gradient");
  }
};

template <class T, class Exec>
void check_backward(std::uint64_t seed, bool has_wide_spans,
                    const Kokkos::View<double*, typename Exec::memory_space>& workspace) {
  Random random(seed);
  const BackwardShape shape =
      has_wide_spans ? BackwardShape{2, random.between(1, 9), random.pick({56, 64, 96}),
                                     !random.one_in(6), true}
                     : BackwardShape{random.between(1, 3), random.pick({0, 1, 3, 7, 14}),
                                     random.pick({2, 7, 16, 24, 32, 48, 64, 64}), random.one_in(2)};
  const std::int64_t pairs = random.pick({shape.width / 2, shape.width / 2, (shape.width + 3) / 4});
  Frequencies frequencies = make_frequencies(2 * pairs, 100);
  frequencies.magnitude = 1.25;
  Values positions(shape.length + 1);
  for (double& position : positions)
    position = random.one_in(12) ? -1 : static_cast<double>(random.between(0, 49));
  const auto ids = filled<int*, Exec>(positions, shape.length);
  const auto angles =
      random.one_in(2) ? computed_angles(make_phase_steps(Exec(), frequencies), ids)
                       : table_angles(make_table<std::conditional_t<sizeof(T) == 8, double, float>>(
                                          Exec(), frequencies, 50),
                                      ids);

  const BackwardPart<T, Exec> q{random, shape};
  const BackwardPart<T, Exec> k{random, shape};
  Status status;
  const RopeOptions options{.pairing = random.pick({Pairing::half_split, Pairing::interleaved}),
                            .rotary_offset = random.one_in(3) ? shape.width - 2 * pairs : 0,
                            .inverse = random.one_in(4),
                            .q_norm = q.norm,
                            .k_norm = k.norm,
                            .status = &status};
  // A smaller workspace leaves fewer rows of partial sums, down to one.
  const auto used = random.one_in(4) ? 2 * (q.channels + k.channels)
                                     : static_cast<std::int64_t>(workspace.size());
  apply_rope_backward(Exec(), into(bshd(q.out.view), bshd(q.gradient.view)),
                      into(bshd(k.out.view), bshd(k.gradient.view)), angles, options,
                      {q.gradients(), k.gradients(),
                       Kokkos::subview(workspace, std::pair<std::int64_t, std::int64_t>(0, used))});
  EXPECT_EQ(status.take(Exec()).count,
            shape.sequences * std::count(positions.begin(), positions.end() - 1, -1));
  q.check(options, frequencies, positions);
  k.check(options, frequencies, positions);
}

ROPEWALK_SPACE_SUITE(BackwardPass);

TYPED_TEST(BackwardPass, IsAProductWithTheJacobian) {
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
