#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "config/text_model.hpp"

namespace ropewalk::detail {

/// All that can set one layer's rotation apart from another's.
struct Layer {
  std::string type = "full_attention";
  bool has_attention = true;
  bool rotates = true;
  std::optional<double> base{};
  std::optional<std::int64_t> head_size{};

  bool operator==(const Layer&) const = default;
};

/// Empty if neither the config nor its type says what the layers are.
std::vector<Layer> layers_of(const TextModel& model);

/// A layer that is known only by its type.
Layer layer_of_type(const TextModel& model, const std::string& type);

/// Today's name for a layer type that transformers has renamed.
std::string usual_layer_type(const std::string& name);

}  // namespace ropewalk::detail
