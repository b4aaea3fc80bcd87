#include "config/unread_keys.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <string>

namespace ropewalk::detail {
namespace {

bool is_any(const std::string& key, Names names) { return contains(names, key); }

bool speaks_of_rotation(const std::string& key) {
  std::string words = "_";
  for (const unsigned char letter : key) words += static_cast<char>(std::tolower(letter));
  words += "_";
  // Other parts of the model have rotations of their own.
  for (const char* part : {"_vision_", "_visual_", "_audio_", "_index_", "_indexer_", "_mm_"}) {
    if (words.starts_with(part)) return false;
  }
  if (has_any(words, {"proper", "europe", "_nope_head_dim_"})) return false;
  return has_any(words, {"rope", "rotary", "theta", "yarn", "mscale", "_ntk", "_nope_", "alibi",
                         "xpos_", "inv_freq", "_position_encoding_2d_"});
}

bool is_unset(const Section& section, const std::string& key) {
  if (!section.has(key) || section.holds(key, "[]") || section.holds(key, "{}")) return true;
  const bool adds_a_feature = has_any(key, {"alibi", "ntk", "yarn", "use_mrope", "xpos", "_2d"});
  return (adds_a_feature || key == "rotary_value") && section.holds(key, "false");
}

bool is_read(const TextModel& model, const std::string& key) {
  if (is_any(key, {"rope_parameters", "rope_scaling", "rope_theta", "partial_rotary_factor"})) {
    return true;
  }
  if (contains(model.type.words("ignores").value_or(std::vector<std::string>()), key)) return true;
  const Section by_layer = model.type.child("rope_by_layer");
  const auto is_key_of = [&](const Section& rope) {
    return rope.word("base_key") == key || rope.word("fraction_key") == key;
  };
  const std::vector<std::string> layers = by_layer.keys();
  return model.reads(key) || is_key_of(model.type.child("rope")) ||
         std::any_of(layers.begin(), layers.end(),
                     [&](const std::string& layer) { return is_key_of(by_layer.child(layer)); });
}

/// Published configs often say one thing under several names.
bool repeats(const TextModel& model, const Section& section, const std::string& key,
             const RopeConfig& config, Pairing pairing) {
  const auto width = static_cast<double>(config.rotary_dim);
  if (key == "nope_layer_interval") {
    return section.count(key) == model.keys.count("no_rope_layer_interval");
  }
  if (is_any(key, {"rope_theta", "theta", "rope_base", "rotary_base", "rotary_emb_base"})) {
    return section.number(key) == config.base;
  }
  if (is_any(key, {"rotary_dim", "rope_dim", "attn_rotary_emb"}))
    return section.number(key) == width;
  if (is_any(key, {"rotary_pct", "rope_pct", "rope_percent", "rotary_percent", "rotary_percentage",
                   "rotary_emb_fraction"})) {
    return std::floor(*section.number(key) * static_cast<double>(config.head_size)) == width;
  }
  if (is_any(key, {"rope_interleave", "rope_interleaved", "rotary_emb_interleaved",
                   "rope_traditional"})) {
    return section.is_true(key) == (pairing == Pairing::interleaved);
  }
  if (is_any(key, {"rotary", "rope", "use_rope", "use_rotary_pos_emb", "use_rotary_embedding"})) {
    return section.holds(key, "true");
  }
  if (is_any(key, {"use_mrope", "rope_3d"}))
    return section.is_true(key) == config.axis_map.has_value();
  return is_any(key, {"rope_ratio", "rotary_scaling_factor"}) && section.number(key) == 1;
}

[[noreturn]] void refuse_unread(const Section& section, const std::string& key) {
  section.refuse_key(key,
                     "bears on the rotation, but ropewalk does not read it for this model "
                     "type; fill in Frequencies yourself, as the model's code does");
}

/// These do not name the rotation, but with a listed type the table would tell whether they matter.
void refuse_signs_of_another_model(const TextModel& model, const RopeConfig& config) {
  const Section& stated = model.stated;
  for (const std::string& key : stated.keys()) {
    if (model.reads(key) || key == model.spelling("head_dim")) continue;
    if (is_any(key, {"kv_channels", "head_size", "attention_head_dim", "attention_head_size",
                     "d_head", "d_kv", "global_head_dim", "swa_head_dim"}) &&
        stated.count(key).value_or(config.head_size) != config.head_size) {
      refuse_unread(stated, key);
    }
    if (is_any(key, {"position_embedding_type", "position_embeddings_type"}) &&
        !has_any(stated.word(key).value_or("rope"), {"rope", "rotary"})) {
      refuse_unread(stated, key);
    }
  }
}

}  // namespace

void refuse_unread_keys(const TextModel& model, const RopeConfig& config, Pairing pairing) {
  for (const std::string& key : model.stated.keys()) {
    if (!speaks_of_rotation(key) || is_unset(model.stated, key) || is_read(model, key)) continue;
    const bool is_spelling =
        key == model.spelling("rope_theta") || key == model.spelling("partial_rotary_factor");
    if (!is_spelling && !repeats(model, model.stated, key, config, pairing))
      refuse_unread(model.stated, key);
  }
  // DBRX and MPT keep their attention's keys apart.
  const Section attention = model.stated.child("attn_config");
  for (const std::string& key : attention.keys()) {
    if (!speaks_of_rotation(key) || is_unset(attention, key)) continue;
    if (!repeats(model, attention, key, config, pairing)) refuse_unread(attention, key);
  }
  if (!model.is_listed() || model.is_borrowed) refuse_signs_of_another_model(model, config);
}

void refuse_rotation_keys(const Section& section) {
  for (const std::string& key : section.keys()) {
    if (speaks_of_rotation(key)) refuse_unread(section, key);
  }
}

}  // namespace ropewalk::detail
