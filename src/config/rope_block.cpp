#include "config/rope_block.hpp"

namespace ropewalk::detail {
namespace {

/// An unlisted type is taken for one of Gemma 3's kind only if it has that model's key.
Section ropes_by_layer(const TextModel& model) {
  const bool applies = model.is_listed() || model.stated.has("rope_local_base_freq");
  return model.type.child(applies ? "rope_by_layer" : "");
}

/// rope_scaling is the older name, and wins. It is merged instead if the layers differ.
std::string key_of_parameters(const TextModel& model) {
  const Section scaling = model.stated.child("rope_scaling");
  const bool is_merged = !ropes_by_layer(model).is_empty() && scaling.names_of_children().empty();
  return scaling.is_empty() || is_merged ? "rope_parameters" : "rope_scaling";
}

void require_a_taker_of_scaling(const TextModel& model) {
  const Section ropes = ropes_by_layer(model);
  bool is_taken = model.type.child("rope").is_true("takes_rope_scaling");
  for (const std::string& name : ropes.keys()) {
    is_taken = is_taken || ropes.child(name).is_true("takes_rope_scaling");
  }
  if (!is_taken && !model.stated.child("rope_scaling").is_empty()) {
    model.stated.refuse_key("rope_scaling", "is set, but this model type does not read it");
  }
  if (model.type.has("ignores_blocks") && !model.stated.child("rope_parameters").is_empty()) {
    model.stated.refuse_key("rope_parameters", "is set, but this model type does not read it");
  }
}

/// transformers would drop such a block's scaling, and an engine might guess its scheme.
void require_a_type(const Section& block) {
  if (block.has("rope_type") || block.has("type")) return;
  for (const char* key :
       {"factor", "original_max_position_embeddings", "beta_fast", "beta_slow", "mscale",
        "mscale_all_dim", "attention_factor", "attn_factor", "low_freq_factor", "high_freq_factor",
        "short_factor", "long_factor", "alpha", "truncate"}) {
    if (!block.has(key) || block.holds(key, "1.0")) continue;
    block.refuse_key("rope_type", "is missing; add it, since ", key,
                     " is set and does not say which scheme it is of");
  }
}

void require_types(const TextModel& model) {
  for (const char* key : {"rope_scaling", "rope_parameters"}) {
    const Section all = model.stated.child(key);
    require_a_type(all);
    for (const std::string& name : all.names_of_children()) require_a_type(all.child(name));
  }
}

/// transformers drops all of rope_parameters for rope_scaling, and then takes its defaults.
void require_nothing_hidden(const TextModel& model) {
  const Section hidden = model.stated.child("rope_parameters");
  const Section kept = model.stated.child("rope_scaling").over(model.stated);
  for (const char* key : {"rope_theta", "partial_rotary_factor", "mrope_section"}) {
    if (hidden.has(key) && !kept.has(key)) {
      hidden.refuse_key(key, "is hidden by rope_scaling; move the scaling into rope_parameters");
    }
  }
}

Section with_scaling(const TextModel& model, const RopeBlock& block) {
  const Section scaling = model.stated.child("rope_scaling");
  if (scaling.is_empty() || !block.rope.is_true("takes_rope_scaling")) return block.keys;
  const Section implied = block.rope.child("under_rope_scaling");
  // The rope_type of the block beneath would hide this `type` from transformers, but not from vLLM.
  const bool is_hidden = block.keys.has("rope_type") || (model.is_listed() && implied.is_empty());
  if (is_hidden && !scaling.has("rope_type") && scaling.has("type")) {
    scaling.refuse_key("type", "is ambiguous for this model type; spell it rope_type");
  }
  return scaling.over(block.keys).over(implied);
}

}  // namespace

std::vector<std::string> names_of_blocks(const TextModel& model) {
  const std::vector<std::string> names =
      model.keys.child(key_of_parameters(model)).names_of_children();
  return names.empty() ? ropes_by_layer(model).keys() : names;
}

RopeBlock rope_block(const TextModel& model, const std::string& layer_type) {
  require_a_taker_of_scaling(model);
  require_types(model);
  const std::string key = key_of_parameters(model);
  if (key == "rope_scaling") require_nothing_hidden(model);
  const std::string name = model.type.child("block_of_layer").word(layer_type).value_or(layer_type);
  const Section all = model.keys.child(key);
  const Section ropes = ropes_by_layer(model);
  RopeBlock block{.keys = all,
                  .rope = ropes.child(name).over(model.type.child("rope")),
                  .is_default = !model.stated.has(key),
                  .is_per_layer = !names_of_blocks(model).empty()};
  const bool can_be_off = model.type.has("null_is_unrotated");
  if (!block.is_per_layer) {
    block.is_off =
        can_be_off && (all.mentions("rope_theta") ? all : model.stated).is_null("rope_theta");
    return block;
  }

  if (!all.names_of_children().empty() || name == "sliding_attention") block.keys = all.child(name);
  if (model.is_listed() && !all.is_empty() && all.names_of_children().empty()) {
    model.keys.refuse_key(key, "is one block; this model type needs one for each layer type");
  }
  block.is_off = can_be_off && all.is_null(name);
  if (!block.is_off && !all.has(name) && !ropes.has(name)) {
    all.refuse_key(name, "is missing; add it, since the model has such layers");
  }
  if (key == "rope_parameters") block.keys = with_scaling(model, block);
  return block;
}

}  // namespace ropewalk::detail
