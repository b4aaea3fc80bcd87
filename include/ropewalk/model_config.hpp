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
  Frequencies frequencies{};                    ///< From rotary_dim, base and scaling.
  double softmax_factor = 1;                    ///< DeepSeek multiplies its logits by this.
  std::optional<std::int64_t> max_positions{};  ///< max_position_embeddings, if it is stated.
  std::optional<AxisMap> axis_map{};            ///< For M-RoPE models and vision towers.
  bool is_axial = false;  ///< Positions are a patch's row and column, so one axis will not do.
  bool rotates = true;    ///< If not, rotary_dim is 0 and the frequencies change nothing.
};

/// What a config.json cannot say.
struct ConfigOptions {
  /// Picks the layers of one type, such as Gemma 3's "full_attention" or "sliding_attention".
  std::optional<std::string> layer_type{};
  /// The largest position + 1. It picks the regime of dynamic NTK and LongRoPE; without it they
  /// give the short one, as transformers does before it has seen a sequence.
  std::optional<std::int64_t> seq_len{};
  /// Needed if ropewalk does not know the model type; overrides the known pairing otherwise.
  std::optional<Pairing> pairing{};
  /// A layer's index, from 0. Without it or layer_type, the result is for the layers that rotate.
  std::optional<std::int64_t> layer{};
};

/// Reads a config.json, or the one in a model's directory.
RopeConfig read_config(const std::filesystem::path& path, const ConfigOptions& options = {});

/// Reads the contents of a config.json.
RopeConfig parse_config(std::string_view json, const ConfigOptions& options = {});

}  // namespace ropewalk
