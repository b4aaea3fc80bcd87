#pragma once

#include <cmath>
#include <cstdint>

#include "reference/steps.hpp"

// The norm and the rotation in either order, and their backward pass.
namespace ropewalk::reference {

struct Norm {
  bool exists = false;
  bool subtract_mean = false;
  bool across_heads = false;
  bool after_rotation = false;
  double epsilon = 0;
  double mean_square = -1;  ///< Unless it is negative, it replaces that of the heads.
};

struct Steps {
  Precision precision{};
  Norm norm{};
  Rotation rotation{};
  bool is_backward = false;
};

/// The heads of a token that its norm takes together, or else one head. For a head and a channel,
/// `Token` has the functions `input`, `gain`, `bias` and, in a backward pass, `gradient`.
template <class Token>
class Heads {
 public:
  ROPEWALK_FUNCTION Heads(const Token& token, const Steps& steps, std::int64_t first,
                          std::int64_t count, int width)
      : token_(token),
        norm_(steps.norm),
        precision_(steps.precision),
        first_(first),
        count_(count),
        width_(width) {
    (norm_.exists && norm_.after_rotation ? before_norm_ : after_norm_) = steps.rotation;
    // A backward pass rounds only its result.
    if (steps.is_backward) between_steps_.roundoff = 0;
    if (norm_.exists) find_root();
    if (norm_.exists && steps.is_backward) find_slopes();
  }

  [[nodiscard]] ROPEWALK_FUNCTION Value result(std::int64_t h, int d) const {
    return rotated([&](int i) { return normalised(h, i); }, d, after_norm_, precision_);
  }

  [[nodiscard]] ROPEWALK_FUNCTION Value input_gradient(std::int64_t h, int d) const {
    const auto get = [&](int i) { return norm_input_gradient(h, i); };
    return precision_.rounded(rotated(get, d, before_norm_, between_steps_, -1));
  }

  /// This and the next are the token's terms of those gradients.
  [[nodiscard]] ROPEWALK_FUNCTION Value gain_gradient(std::int64_t h, int d) const {
    return bias_gradient(h, d) * unit(h, d);
  }

  [[nodiscard]] ROPEWALK_FUNCTION Value bias_gradient(std::int64_t h, int d) const {
    const auto get = [&](int i) { return Value{token_.gradient(h, i)}; };
    return rotated(get, d, after_norm_, between_steps_, -1);
  }

 private:
  template <class Term>
  [[nodiscard]] ROPEWALK_FUNCTION Value mean_of(const Term& term) const {
    Value sum;
    for (std::int64_t h = first_; h < first_ + count_; ++h) {
      for (int d = 0; d < width_; ++d) {
        const Value x = term(h, d);
        sum = {sum.exact + x.exact, sum.slack + x.slack};
      }
    }
    const auto terms = static_cast<double>(count_ * width_);
    return {sum.exact / terms, sum.slack / terms};
  }

  ROPEWALK_FUNCTION void find_root() {
    if (norm_.subtract_mean)
      mean_ = mean_of([&](std::int64_t h, int d) { return norm_input(h, d); }).exact;
    const Value squares = mean_of([&](std::int64_t h, int d) {
      const Value x = norm_input(h, d);
      return Value{(x.exact - mean_) * (x.exact - mean_), x.slack * x.slack};
    });
    root_ = sqrt((norm_.mean_square < 0 ? squares.exact : norm_.mean_square) + norm_.epsilon);
    // Neither the mean nor the root moves by more than the root of the inputs' squared slack.
    moved_ = sqrt(squares.slack) + (norm_.subtract_mean ? 16 * precision_.arithmetic : 0);
  }

  ROPEWALK_FUNCTION void find_slopes() {
    if (norm_.subtract_mean)
      mean_gradient_ = mean_of([&](std::int64_t h, int d) { return unit_gradient(h, d); });
    along_unit_ = mean_of([&](std::int64_t h, int d) { return unit_gradient(h, d) * unit(h, d); });
  }

  [[nodiscard]] ROPEWALK_FUNCTION Value norm_input(std::int64_t h, int d) const {
    return rotated([&](int i) { return token_.input(h, i); }, d, before_norm_, between_steps_);
  }

  [[nodiscard]] ROPEWALK_FUNCTION Value over_root(Value x) const {
    const double quotient = x.exact / root_;
    return precision_.computed({quotient, (x.slack + moved_ * fabs(quotient)) / (root_ - moved_)});
  }

  /// The normalised value before its gain and bias.
  [[nodiscard]] ROPEWALK_FUNCTION Value unit(std::int64_t h, int d) const {
    return over_root(norm_input(h, d) - Value{mean_, moved_});
  }

  [[nodiscard]] ROPEWALK_FUNCTION Value normalised(std::int64_t h, int d) const {
    if (!norm_.exists) return token_.input(h, d);
    const double bias = token_.bias(h, d);
    const Value y = unit(h, d) * Value{token_.gain(h, d)};
    return precision_.rounded({y.exact + bias, y.slack + 0x1p-52 * fabs(bias)});
  }

  [[nodiscard]] ROPEWALK_FUNCTION Value unit_gradient(std::int64_t h, int d) const {
    return precision_.computed(bias_gradient(h, d) * Value{token_.gain(h, d)});
  }

  [[nodiscard]] ROPEWALK_FUNCTION Value norm_input_gradient(std::int64_t h, int d) const {
    if (!norm_.exists) return bias_gradient(h, d);
    return over_root(unit_gradient(h, d) - mean_gradient_ - unit(h, d) * along_unit_);
  }

  const Token& token_;
  Norm norm_;
  Precision precision_;
  Precision between_steps_ = precision_;
  Rotation before_norm_;
  Rotation after_norm_;
  std::int64_t first_;
  std::int64_t count_;
  int width_;
  double mean_ = 0;
  double root_ = 1;
  double moved_ = 0;
  Value mean_gradient_;
  Value along_unit_;
};

}  // namespace ropewalk::reference
