#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "ropewalk/axis_map.hpp"
#include "ropewalk/pairing.hpp"

namespace ropewalk {

/// A rotation: pair i turns by position * radians[i]. Fill it yourself, or use make_frequencies.
struct Frequencies {
  std::vector<double> radians;  ///< rotary_dim / 2 values; Hugging Face's inv_freq.
  double magnitude = 1;         ///< Multiplies cos and sin; Hugging Face's attention factor.
  bool rotates = true;          ///< False, with no radians, for a layer without RoPE.

  // What a config or a scheme knows besides. It travels with the phase steps and the tables that
  // are made from these frequencies, and a call that contradicts it is refused.
  std::optional<Pairing> pairing{};
  std::optional<std::int64_t> head_size{};       ///< For MLA models, of the rope part.
  std::optional<std::int64_t> position_limit{};  ///< They hold only for the positions below this.
  bool is_axial = false;                         ///< Positions need a row for each axis of a grid.
};

struct NoScaling {};

/// Position interpolation: every frequency is divided by `factor`.
struct LinearScaling {
  double factor = 1;
};

/// The base grows to base * alpha^(d / (d - 2)), where d is the rotary width.
struct NtkScaling {
  double alpha = 1;
};

/// NTK scaling by how far `seq_len` exceeds `max_positions`.
struct DynamicNtkScaling {
  double factor = 1;
  std::int64_t max_positions = 0;
  std::int64_t seq_len = 0;  ///< Picks the regime, which ends at the larger of the two lengths.
};

/// Slow pairs are interpolated, fast pairs are kept, and a linear ramp joins them.
struct YarnScaling {
  double factor = 1;
  std::int64_t original_max_positions = 0;
  double beta_fast = 32;
  double beta_slow = 1;
  bool truncate = true;  ///< Round the ends of the ramp outwards to whole pairs.
  double mscale = 0;     ///< With mscale_all_dim, sets the magnitude if both are non-zero.
  double mscale_all_dim = 0;
  std::optional<double> attention_factor{};  ///< The magnitude, given outright.
};

struct Llama3Scaling {
  double factor = 8;
  std::int64_t original_max_positions = 8192;
  double low_freq_factor = 1;
  double high_freq_factor = 4;
};

/// One divisor for each pair: the long ones if `seq_len` exceeds `original_max_positions`.
struct LongRopeScaling {
  double factor = 1;
  std::int64_t original_max_positions = 0;
  std::vector<double> short_factors{};
  std::vector<double> long_factors{};
  std::int64_t seq_len = 0;                  ///< Picks the regime, so that a batch never does.
  std::optional<double> attention_factor{};  ///< The magnitude, given outright.
};

using Scaling = std::variant<NoScaling, LinearScaling, NtkScaling, DynamicNtkScaling, YarnScaling,
                             Llama3Scaling, LongRopeScaling>;

/// The frequencies base^(-2i / rotary_dim), then scaled. Computed in double.
Frequencies make_frequencies(std::int64_t rotary_dim, double base, const Scaling& scaling = {});

/// For images and video, where a token has a coordinate on each axis of a grid.
struct GridFrequencies {
  Frequencies frequencies;
  AxisMap axis_map;
};

/// Axis a has widths[a] channels, so it turns the next widths[a] / 2 pairs. The frequencies
/// restart: scale * base^(-2j / widths[a]) for its pair j.
GridFrequencies make_grid_frequencies(const std::vector<int>& widths, double base,
                                      double scale = 1);

/// What DeepSeek's attention multiplies its logits by, on top of 1 / sqrt(head_size).
double softmax_factor(const YarnScaling& yarn);

}  // namespace ropewalk
