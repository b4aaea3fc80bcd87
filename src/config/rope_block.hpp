#pragma once

#include <string>
#include <vector>

#include "config/text_model.hpp"

namespace ropewalk::detail {

/// Where one layer type's parameters come from.
struct RopeBlock {
  Section keys;               ///< Its part of rope_parameters and rope_scaling.
  Section rope;               ///< The type's facts for what that part leaves out.
  bool is_default = false;    ///< The config has none, so `keys` is the type's own.
  bool is_per_layer = false;  ///< Other layer types have other blocks.
  bool is_off = false;        ///< The config turns the rotation off with a null.
};

/// The layer types that have parameters of their own. Empty if all share theirs.
std::vector<std::string> names_of_blocks(const TextModel& model);

RopeBlock rope_block(const TextModel& model, const std::string& layer_type);

}  // namespace ropewalk::detail
