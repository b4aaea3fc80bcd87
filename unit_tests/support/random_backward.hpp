#pragma once

#include "support/exact_token.hpp"
#include "support/laid_out.hpp"

// A random backward pass, checked against the reference.
namespace ropewalk::test {

template <class T>
constexpr double kUnitRoundoff = sizeof(T) == 2 ? 0x1p-8 : (sizeof(T) == 4 ? 0x1p-18 : 0x1p-44);

/// Within a share of the largest expected value.
inline void expect_close(const Values& found, const Values& expected, double share,
                         const char* what) {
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

  static Values cos_sin_at(double position, const Frequencies& frequencies, bool has_native_table) {
    Values values;
    for (const double frequency : frequencies.radians)
      values.push_back(std::cos(frequency * position));
    for (const double frequency : frequencies.radians)
      values.push_back(std::sin(frequency * position));
    for (double& value : values) {
      value *= frequencies.magnitude;
      if (has_native_table) value = static_cast<double>(static_cast<T>(value));
    }
    return values;
  }

  /// A negative position is a bad one, whose token is left as it is.
  void check(const RopeOptions& options, const Frequencies& frequencies, const Values& positions,
             bool has_native_table) const {
    const RmsNorm given = norm.value_or(RmsNorm{});
    Values factors = gains;
    for (double& factor : factors) factor += given.unit_offset ? 1 : 0;
    Values dx(dy.begin(), dy.end() - 1);
    Values of_gains(gains.size());
    Values of_bias(gains.size());
    for (std::int64_t token = 0; token < shape.sequences * shape.length; ++token) {
      const double position = positions[token % shape.length];
      if (position < 0) continue;
      const Values cos_sin =
          cos_sin_at(options.inverse ? -position : position, frequencies, has_native_table);
      const reference::Steps steps{
          .norm = {norm.has_value(), given.subtract_mean, given.across_heads, given.after_rotation,
                   given.epsilon},
          .rotation = {static_cast<int>(cos_sin.size()), static_cast<int>(options.rotary_offset),
                       options.pairing == Pairing::interleaved, cos_sin.data()},
          .is_backward = true};
      const ExactToken exact_token{.heads = heads,
                                   .width = static_cast<int>(shape.width),
                                   .inputs = &x[token * channels],
                                   .gains = factors.data(),
                                   .gain_count = std::ssize(factors),
                                   .gradients = &dy[token * channels]};
      exact_token.for_each(steps, [&](const auto& exact, std::int64_t h, int d) {
        const std::int64_t channel = h * shape.width + d;
        dx[token * channels + channel] = exact.input_gradient(h, d).exact;
        of_gains[channel % gains.size()] += exact.gain_gradient(h, d).exact;
        of_bias[channel % gains.size()] += exact.bias_gradient(h, d).exact;
      });
    }
    expect_close(out.values(), dx, kUnitRoundoff<T>, "the input's gradient");
    if (!norm) return;
    const double share = kUnitRoundoff<std::conditional_t<sizeof(T) == 8, double, float>>;
    expect_close(of_weights.values(), of_gains, share, "the weight's gradient");
    if (has_bias) expect_close(of_biases.values(), of_bias, share, "the bias's gradient");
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
  const bool has_native_table = random.one_in(3);
  const auto angles = [&] {
    if (has_native_table) return table_angles(make_table<T>(Exec(), frequencies, 50), ids);
    if (sizeof(T) == 8 || random.one_in(2))
      return computed_angles(make_phase_steps(Exec(), frequencies), ids);
    return table_angles(make_table<float>(Exec(), frequencies, 50), ids);
  }();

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
  q.check(options, frequencies, positions, has_native_table);
  k.check(options, frequencies, positions, has_native_table);
}

}  // namespace ropewalk::test
