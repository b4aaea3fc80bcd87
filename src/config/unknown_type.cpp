#include "config/unknown_type.hpp"

#include <algorithm>

#include "config/layers.hpp"
#include "config/rope_block.hpp"

namespace ropewalk::detail {
namespace {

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
  const std::string words = '_' + key + '_';
  if (has_any(words, {"_moe_", "_expert_", "_experts_", "_mlp_", "_indexer_"})) return false;
  if (has_any(words, {"_window_"})) return !stated.holds("use_sliding_window", "false");
  return has_any(words, {"_pattern_", "_interval_", "_every_", "_hybrid_", "_swa_", "_mamba_",
                         "_ssm_", "_conv_", "_linear_", "_cross_", "_block_types_", "_block_type_",
                         "_attn_layer_", "_attn_layers_", "_attn_idxs_", "_attn_type_",
                         "_attention_layers_", "_attention_types_", "_layer_group_"});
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
