#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "ropewalk/axis_map.hpp"
#include "ropewalk/frequencies.hpp"
#include "ropewalk/options.hpp"

namespace ropewalk {

/// The rotation that a model's config.json describes.
struct RopeConfig {
  std::int64_t head_size = 0;  ///< For MLA models, the width of the rope part.
  std::int64_t rotary_dim = 0;
  Pairing pairing = Pairing::half_split;
  double base = 0;
  Scaling scaling{};
  Frequencies frequencies{};                    ///< make_frequencies(rotary_dim, base, scaling)
  double softmax_factor = 1;                    ///< DeepSeek multiplies its logits by this.
  std::optional<std::int64_t> max_positions{};  ///< max_position_embeddings, if it is stated.
  std::optional<AxisMap> axis_map{};            ///< For M-RoPE models.
};

/// What a config.json cannot say.
struct ConfigOptions {
  /// Needed if layers differ, as Gemma 3's "full_attention" and "sliding_attention" do.
  std::optional<std::string> layer_type{};
  /// The largest position + 1. It picks the regime of dynamic NTK and LongRoPE; without it they
  /// give the short one, as transformers does before it has seen a sequence.
  std::optional<std::int64_t> seq_len{};
  /// Needed if ropewalk does not know the model type; overrides the known pairing otherwise.
  std::optional<Pairing> pairing{};
};

/// Reads a config.json, or the one in a model's directory.
RopeConfig read_config(const std::filesystem::path& path, const ConfigOptions& options = {});

/// Reads the contents of a config.json.
RopeConfig parse_config(std::string_view json, const ConfigOptions& options = {});

}  // namespace ropewalk
