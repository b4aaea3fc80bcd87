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
  Frequencies frequencies{};                    ///< They carry the pairing and the head size.
  double softmax_factor = 1;                    ///< DeepSeek multiplies its logits by this.
  std::optional<std::int64_t> max_positions{};  ///< max_position_embeddings, if it is stated.
  std::optional<AxisMap> axis_map{};            ///< For M-RoPE models and vision towers.
  bool is_axial = false;  ///< Positions are a patch's row and column, so one axis will not do.
  bool rotates = true;    ///< If not, rotary_dim is 0 and the frequencies change nothing.

  // Of the whole model, and empty where its config does not give one number for all layers.
  std::optional<std::int64_t> query_heads{};
  std::optional<std::int64_t> kv_heads{};  ///< 1 for MLA models.
  std::optional<std::int64_t> layers{};
};

/// What a config.json cannot say.
struct ConfigOptions {
  /// Picks the layers of one type, such as Gemma 3's "full_attention" or "sliding_attention".
  std::optional<std::string> layer_type{};
  /// The largest position + 1. It picks the regime of dynamic NTK and LongRoPE; without it they
  /// give the short one, and a position beyond that is a bad index.
  std::optional<std::int64_t> seq_len{};
  /// Overrides the model type's pairing. With it, an unknown type is read if its config states all
  /// else that matters.
  std::optional<Pairing> pairing{};
  /// A layer's index, from 0. Without it or layer_type, all layers must rotate alike.
  std::optional<std::int64_t> layer{};
  /// A known model type whose code rotates as this model's does, in every layer.
  std::optional<std::string> like{};
};

/// Reads a config.json, or the one in a model's directory.
RopeConfig read_config(const std::filesystem::path& path, const ConfigOptions& options = {});

/// Reads the contents of a config.json.
RopeConfig parse_config(std::string_view json, const ConfigOptions& options = {});

}  // namespace ropewalk
