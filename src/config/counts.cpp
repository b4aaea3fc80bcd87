#include "config/counts.hpp"

#include <algorithm>
#include <string>

#include "config/layers.hpp"

namespace ropewalk::detail {
namespace {

/// Whether a key of the config, or of one of its layers, has one of these parts.
bool states_any(const TextModel& model, Names of_model, Names of_layer) {
  const auto has_key = [](const Section& section, Names parts) {
    return std::ranges::any_of(section.keys(), [&](const std::string& key) {
      return section.has(key) && has_any(key, parts);
    });
  };
  const Section layers = model.stated.child("per_layer_config");
  return has_key(model.stated, of_model) ||
         std::ranges::any_of(layers.names_of_children(), [&](const std::string& layer) {
           return has_key(layers.child(layer), of_layer);
         });
}

std::optional<std::int64_t> query_heads(const TextModel& model, const Section& keys) {
  if (model.type.has("has_other_heads") ||
      states_any(model,
                 {"heads_per_layer", "sliding_attention_heads", "swa_num_attention_heads",
                  "attention_other_setting"},
                 {"attention_heads"})) {
    return std::nullopt;
  }
  return keys.count(model.spelling("num_attention_heads"));
}

std::optional<std::int64_t> kv_heads(const TextModel& model, const Section& keys,
                                     std::optional<std::int64_t> of_queries) {
  if (model.is_latent()) return 1;
  if (model.type.has("has_other_heads") || model.type.has("has_other_kv_heads") ||
      states_any(model,
                 {"global_key_value_heads", "swa_num_key_value_heads", "attention_other_setting"},
                 {"value_heads"})) {
    return std::nullopt;
  }
  const std::string key = model.spelling("num_key_value_heads");
  if (!model.is_listed() || model.is_borrowed) return model.stated.count(key);
  if (model.stated.is_null(key) || !keys.has(key)) return of_queries;
  // The model's own code may ignore a key that its type lacks.
  const bool is_read = model.type.child("heads").mentions("num_key_value_heads");
  return is_read || keys.count(key) == of_queries ? keys.count(key) : std::nullopt;
}

}  // namespace

void read_counts(const TextModel& model, RopeConfig& config) {
  const Section keys =
      model.is_borrowed ? model.stated : model.keys.over(model.type.child("heads"));
  const auto if_certain = [](const auto& count) -> std::optional<std::int64_t> {
    try {
      return count();
    } catch (const Error&) {
      return std::nullopt;  // The key holds no count, but perhaps one for each layer.
    }
  };
  config.query_heads = if_certain([&] { return query_heads(model, keys); });
  config.kv_heads = if_certain([&] { return kv_heads(model, keys, config.query_heads); });
  config.layers = if_certain([&] {
    const std::int64_t known = model.is_borrowed ? 0 : std::ssize(layers_of(model));
    return known > 0 ? known : keys.count(model.spelling("num_hidden_layers"));
  });
}

}  // namespace ropewalk::detail
