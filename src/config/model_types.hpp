#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "ropewalk/options.hpp"

namespace ropewalk::detail {

/// The ways of a model type that are not just default values.
enum class Family {
  plain,
  unknown,   ///< Every spelling of a key is read.
  gptj,      ///< n_embd, n_head, n_positions and rotary_dim.
  neox,      ///< rotary_emb_base and rotary_pct.
  gemma3,    ///< Sliding layers are unscaled, with rope_local_base_freq as their base.
  olmo3,     ///< Sliding layers are unscaled.
  deepseek,  ///< YaRN also scales the softmax, and rope_interleave can change the pairing.
  sectioned_axes,
  interleaved_axes,
};

/// What a config.json leaves to its model_type.
struct ModelType {
  std::string_view name;
  Pairing pairing = Pairing::half_split;
  double base = 1e4;
  std::int64_t head_size = 0;  ///< 0 for hidden_size / num_attention_heads.
  double rotary_fraction = 1;
  Family family = Family::plain;
  std::array<int, 3> sections{};
};

/// Has Family::unknown if `name` is not in the list.
ModelType find_model_type(std::string_view name);

}  // namespace ropewalk::detail
