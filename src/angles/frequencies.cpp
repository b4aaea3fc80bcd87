#include "ropewalk/frequencies.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>

#include "angles/limits.hpp"
#include "plan/refuse.hpp"

// To add a scheme: its parameters in frequencies.hpp, and one overload of `scaled` here.
namespace ropewalk {
namespace {

constexpr const char* kOperation = "ropewalk::make_frequencies";
constexpr double kTurn = 2 * std::numbers::pi;

struct Unscaled {
  std::int64_t rotary_dim;
  double base;
};

template <class Number>
double positive(const char* name, Number number) {
  const auto value = static_cast<double>(number);
  if (std::isfinite(value) && value > 0) return value;
  detail::refuse(kOperation, name, " is ", number, "; it needs to be positive and finite");
}

std::int64_t not_negative(const char* name, std::int64_t value) {
  if (value < 0) detail::refuse(kOperation, name, " is ", value, "; it needs to be at least 0");
  return value;
}

/// adjust(pair, its unscaled frequency) for each pair.
template <class Adjust>
Frequencies each_pair(const Unscaled& rope, const Adjust& adjust, double magnitude = 1) {
  Frequencies result{std::vector<double>(static_cast<std::size_t>(rope.rotary_dim / 2)), magnitude};
  for (std::size_t pair = 0; pair < result.radians.size(); ++pair) {
    const double exponent = -2 * static_cast<double>(pair) / static_cast<double>(rope.rotary_dim);
    result.radians[pair] = adjust(pair, std::pow(rope.base, exponent));
  }
  return result;
}

Frequencies scaled(const Unscaled& rope, const LinearScaling& linear) {
  const double factor = positive("factor", linear.factor);
  return each_pair(rope, [&](std::size_t, double radians) { return radians / factor; });
}

Frequencies scaled(const Unscaled& rope, const NoScaling& /*none*/) {
  return scaled(rope, LinearScaling{1});
}

Frequencies scaled(const Unscaled& rope, const NtkScaling& ntk) {
  // With one pair the base does not matter, and the exponent would be infinite.
  const auto d = static_cast<double>(rope.rotary_dim);
  const double growth = std::pow(positive("alpha", ntk.alpha), d > 2 ? d / (d - 2) : 1);
  return scaled({rope.rotary_dim, positive("the scaled base", rope.base * growth)}, NoScaling{});
}

Frequencies scaled(const Unscaled& rope, const DynamicNtkScaling& dynamic) {
  const double trained = positive("max_positions", dynamic.max_positions);
  const double length =
      std::max(static_cast<double>(not_negative("seq_len", dynamic.seq_len)), trained);
  Frequencies result =
      scaled(rope, NtkScaling{1 + positive("factor", dynamic.factor) * (length / trained - 1)});
  result.position_limit = std::max(dynamic.seq_len, dynamic.max_positions);
  return result;
}

double yarn_gain(double factor, double mscale) {
  return factor <= 1 ? 1 : 1 + 0.1 * mscale * std::log(factor);
}

double yarn_magnitude(const YarnScaling& yarn) {
  if (yarn.attention_factor) return positive("attention_factor", *yarn.attention_factor);
  if (yarn.mscale == 0 || yarn.mscale_all_dim == 0) return yarn_gain(yarn.factor, 1);
  return positive(
      "the magnitude from mscale and mscale_all_dim",
      yarn_gain(yarn.factor, yarn.mscale) / yarn_gain(yarn.factor, yarn.mscale_all_dim));
}

Frequencies scaled(const Unscaled& rope, const YarnScaling& yarn) {
  const double factor = positive("factor", yarn.factor);
  const double original = positive("original_max_positions", yarn.original_max_positions);
  if (rope.base == 1) detail::refuse(kOperation, "base is 1; YaRN needs any other");
  const auto d = static_cast<double>(rope.rotary_dim);
  const auto pair_that_turns = [&](double times) {
    return d * std::log(original / (kTurn * times)) / (2 * std::log(rope.base));
  };
  double low = pair_that_turns(positive("beta_fast", yarn.beta_fast));
  double high = pair_that_turns(positive("beta_slow", yarn.beta_slow));
  low = std::max(yarn.truncate ? std::floor(low) : low, 0.0);
  high = std::min(yarn.truncate ? std::ceil(high) : high, d - 1);
  if (low == high) high += 0.001;
  const auto blend = [&](std::size_t pair, double radians) {
    const double ramp = std::clamp((static_cast<double>(pair) - low) / (high - low), 0.0, 1.0);
    return radians * (1 - ramp + ramp / factor);
  };
  return each_pair(rope, blend, yarn_magnitude(yarn));
}

Frequencies scaled(const Unscaled& rope, const Llama3Scaling& llama) {
  const double factor = positive("factor", llama.factor);
  const double original = positive("original_max_positions", llama.original_max_positions);
  const double low = positive("low_freq_factor", llama.low_freq_factor);
  const double high = positive("high_freq_factor", llama.high_freq_factor);
  if (high < low) {
    detail::refuse(kOperation, "high_freq_factor is ", high,
                   "; it needs to be at least low_freq_factor, ", low);
  }
  return each_pair(rope, [&](std::size_t, double radians) {
    const double turns = original * radians / kTurn;
    if (turns >= high) return radians;
    const double kept = turns <= low ? 0 : (turns - low) / (high - low);
    return radians * (kept + (1 - kept) / factor);
  });
}

Frequencies scaled(const Unscaled& rope, const LongRopeScaling& longrope) {
  const double factor = positive("factor", longrope.factor);
  const double original = positive("original_max_positions", longrope.original_max_positions);
  const bool is_long = not_negative("seq_len", longrope.seq_len) > longrope.original_max_positions;
  const char* name = is_long ? "long_factors" : "short_factors";
  const std::vector<double>& divisors = is_long ? longrope.long_factors : longrope.short_factors;
  if (static_cast<std::int64_t>(divisors.size()) != rope.rotary_dim / 2) {
    detail::refuse(kOperation, name, " has ", divisors.size(), " values; it needs ",
                   rope.rotary_dim / 2, ", one for each pair");
  }
  const double usual = factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(original));
  Frequencies result = each_pair(
      rope,
      [&](std::size_t pair, double radians) { return radians / positive(name, divisors[pair]); },
      positive("attention_factor", longrope.attention_factor.value_or(usual)));
  if (!is_long) result.position_limit = longrope.original_max_positions;
  return result;
}

}  // namespace

Frequencies make_frequencies(std::int64_t rotary_dim, double base, const Scaling& scaling) {
  if (rotary_dim < 2 || rotary_dim > detail::kMaxRotaryDim || rotary_dim % 2 != 0) {
    detail::refuse(kOperation, "rotary_dim is ", rotary_dim,
                   "; it needs to be an even number from 2 to ", detail::kMaxRotaryDim);
  }
  const Unscaled rope{rotary_dim, positive("base", base)};
  Frequencies result =
      std::visit([&](const auto& scheme) { return scaled(rope, scheme); }, scaling);
  detail::require_valid(kOperation, result);
  return result;
}

GridFrequencies make_grid_frequencies(const std::vector<int>& widths, double base, double scale) {
  const char* operation = "ropewalk::make_grid_frequencies";
  std::vector<int> sections;
  for (const int width : widths) {
    if (width < 2 || width % 2 != 0) {
      detail::refuse(operation, "a width is ", width, "; it needs to be even and at least 2");
    }
    sections.push_back(width / 2);
  }
  GridFrequencies grid{{}, AxisMap::sectioned(sections)};
  for (const int width : widths) {
    for (const double radians : scaled({width, positive("base", base)}, NoScaling{}).radians) {
      grid.frequencies.radians.push_back(scale * radians);
    }
  }
  grid.frequencies.is_axial = widths.size() > 1;
  detail::require_valid(operation, grid.frequencies);
  return grid;
}

double softmax_factor(const YarnScaling& yarn) {
  const double gain = yarn_gain(yarn.factor, yarn.mscale_all_dim);
  return gain * gain;
}

}  // namespace ropewalk
