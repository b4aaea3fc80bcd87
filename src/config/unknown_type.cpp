#include "config/unknown_type.hpp"

#include <algorithm>
#include <array>
#include <string_view>

#include "config/layers.hpp"
#include "config/rope_block.hpp"

namespace ropewalk::detail {
namespace {

template <class Parts>
bool has_a_word(const std::string& key, const Parts& parts) {
  const auto fenced = [](std::string_view words) { return std::string("_").append(words) += '_'; };
  const std::string words = fenced(key);
  return std::any_of(parts.begin(), parts.end(), [&](const char* part) {
    return words.find(fenced(part)) != std::string::npos;
  });
}

bool is_in_use(const Section& stated, const std::string& key) {
  return stated.has(key) && !stated.holds(key, "false") && !stated.holds(key, "0") &&
         !stated.holds(key, "[]");
}

/// In many models, one kind of layer has no RoPE, and only their code says which.
bool may_have_layers_of_several_kinds(const Section& stated, const std::string& key) {
  if (key == "layer_types") {
    const std::vector<std::string> types = stated.words(key).value_or(std::vector<std::string>());
    return std::any_of(types.begin(), types.end(), [](const std::string& type) {
      return usual_layer_type(type) != "full_attention";
    });
  }
  if (has_a_word(key, std::array{"moe", "expert", "experts", "mlp", "indexer"})) return false;
  if (has_a_word(key, std::array{"window"})) return !stated.holds("use_sliding_window", "false");
  return has_a_word(key, std::array{"pattern", "interval", "every", "hybrid", "swa", "mamba", "ssm",
                                    "conv", "linear", "cross", "block_types", "block_type",
                                    "attn_layer", "attn_layers", "attn_idxs", "attn_type",
                                    "attention_layers", "attention_types", "layer_group"});
}

}  // namespace

void refuse_unknown_type(const TextModel& model, const std::string& what_is_unknown) {
  const std::string& name = model.type_name;
  model.stated.refuse_key(
      "model_type", name.empty() ? "is missing" : "is '" + name.substr(0, 60) + "'", ", so ",
      what_is_unknown, ". If you know a model type whose code rotates as this model's does, in ",
      "every layer, pass it as the option like; or else fill in Frequencies yourself");
}

void require_all_stated(const TextModel& model, const Section& block, const RopeConfig& config) {
  const std::vector<std::string> blocks = names_of_blocks(model);
  const auto types = model.stated.words("layer_types").value_or(blocks);
  const bool has_block_for_each_kind =
      !blocks.empty() && std::all_of(types.begin(), types.end(), [&](const std::string& type) {
        return contains(blocks, type);
      });
  for (const std::string& key : model.stated.keys()) {
    if (!has_block_for_each_kind && may_have_layers_of_several_kinds(model.stated, key) &&
        is_in_use(model.stated, key)) {
      refuse_unknown_type(model,
                          "with " + key.substr(0, 60) + " it is not known which layers rotate");
    }
  }
  if (model.stated.has("patch_size") || model.stated.has("image_size")) {
    refuse_unknown_type(model, "it is not known whether the positions of its patches form a grid");
  }
  if (config.axis_map && !block.has("mrope_interleaved")) {
    refuse_unknown_type(model, "it is not known how mrope_section's axes share the pairs");
  }
}

}  // namespace ropewalk::detail
