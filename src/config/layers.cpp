#include "config/layers.hpp"

#include <array>
#include <map>

#include "config/json.hpp"
#include "config/unread_keys.hpp"

namespace ropewalk::detail {
namespace {

constexpr std::int64_t kMaxLayers = 4096;

/// Whether the key that turns the whole model's rotation on, if it has one, does so.
bool is_switched_on(const TextModel& model) {
  const Section needed = model.type.child("switch");
  if (needed.is_empty()) return true;
  const std::string key = needed.keys().front();
  return needed.holds(key, "true") ? model.keys.is_true(key)
                                   : model.keys.word(key) == needed.word(key);
}

bool type_rotates(const TextModel& model, const std::string& type) {
  const auto rotating = model.type.words("rotating");
  if (!rotating) return true;
  if (model.type.has("null_is_unrotated") && model.stated.child("rope_parameters").has(type)) {
    return true;
  }
  return contains(*rotating, type) ||
         (model.type.has("all_rotate_without_window") && model.stated.is_null("sliding_window"));
}

/// The lists and rules that a config and its type have for layers, by a layer's index.
class Stack {
 public:
  explicit Stack(const TextModel& model)
      : model_(model),
        rule_(model.type.child("layers")),
        types_(model.keys.words(model.spelling("layer_types"))),
        depth_(depth()) {
    if (!types_) refuse_other_layer_keys();
    // Such a config counts each layer's attention and its MLP as two layers.
    if (model.type.has("lists_mlps") && types_ && contains(*types_, "mlp")) {
      std::erase(*types_, "mlp");
      depth_ = std::min(depth_ / 2, std::ssize(*types_));
    }
  }

  [[nodiscard]] std::vector<Layer> layers() const {
    std::vector<Layer> all;
    for (std::int64_t index = 0; index < depth_; ++index) all.push_back(layer(index));
    apply_overrides(all);
    return all;
  }

 private:
  [[nodiscard]] std::int64_t depth() const {
    const std::string key = model_.spelling("num_hidden_layers");
    if (!model_.is_listed() && !types_ && !model_.stated.has("per_layer_config")) return 0;
    std::int64_t layers = model_.keys.count(key).value_or(0);
    // A list may go on to cover layers that predict further tokens.
    if (types_ && (!model_.stated.has(key) || std::ssize(*types_) < layers)) {
      layers = std::ssize(*types_);
    } else if (!model_.stated.has(key)) {
      for (const char* list : {"no_rope_layers", "layer_rope_theta", "compress_ratios"}) {
        if (!own_list(list).empty()) layers = std::ssize(own_list(list));
      }
    }
    if (layers <= kMaxLayers) return layers;
    model_.keys.refuse_key(key, "is ", layers, "; it needs to be at most ", kMaxLayers);
  }

  void refuse_other_layer_keys() const {
    const Section usual = model_.type.child("other_layer_keys");
    for (const std::string& key : usual.keys()) {
      if (!model_.stated.has(key) || model_.stated.holds_same(key, usual)) continue;
      model_.stated.refuse_key(key, "sets the layers' types in a way that ropewalk does not read; ",
                               "pass the config as transformers loads or saves it");
    }
  }

  /// Empty if the type does not read it.
  [[nodiscard]] const std::vector<double>& own_list(const std::string& key) const {
    const auto [list, is_new] = numbers_.try_emplace(key);
    if (is_new && model_.reads(key)) list->second = model_.keys.numbers(key).value_or(list->second);
    return list->second;
  }

  [[nodiscard]] const auto& words(const std::string& key) const {
    const auto [list, is_new] = words_.try_emplace(key);
    if (is_new) list->second = model_.keys.words(key);
    return list->second;
  }

  /// Nothing if the config has no such list.
  [[nodiscard]] std::optional<double> entry(const std::string& key, std::int64_t index) const {
    const std::vector<double>& list = own_list(key);
    if (list.empty()) return std::nullopt;
    if (std::ssize(list) >= depth_) return list[index];
    model_.keys.refuse_key(key, "has ", list.size(), " entries; it needs one for each of ", depth_,
                           " layers");
  }

  [[nodiscard]] Layer layer(std::int64_t index) const {
    Layer layer = layer_of_type(model_, usual_layer_type(type_at(index)));
    layer.rotates = (layer.rotates && has_rope(index)) || is_dense_with_rope(index);
    if (layer.rotates && !model_.type.has("layer_bases_only_switch")) {
      layer.base = entry("layer_rope_theta", index);
    }
    return layer;
  }

  [[nodiscard]] std::string type_at(std::int64_t index) const {
    if (index == depth_ - 1 && rule_.word("last") == "always") return *rule_.word("other");
    if (types_) return (*types_)[index];
    if (const auto ratio = entry("compress_ratios", index); ratio && *ratio <= 4) {
      return *ratio == 0 ? "sliding_attention" : "compressed_sparse_attention";
    }
    if (model_.reads("block_types")) {
      const std::vector<std::string>& cycle = *words("block_types");
      if (cycle.empty()) model_.keys.refuse_key("block_types", "is empty; it needs a layer type");
      return cycle[index % cycle.size()];
    }
    if (const auto cycle = rule_.words("cycle")) {
      const std::vector<std::string> start = *rule_.words("start");
      if (index == depth_ - 1 && rule_.has("last")) return *rule_.word("other");
      if (index < std::ssize(start)) return start[index];
      return (*cycle)[(index - start.size()) % cycle->size()];
    }
    if (rule_.has("without_rope") && !has_rope(index)) return *rule_.word("without_rope");
    return rule_.word(is_other(index) ? "other" : "usual").value_or("full_attention");
  }

  /// Whether the type's rule makes this layer one of its `other` kind.
  [[nodiscard]] bool is_other(std::int64_t index) const {
    if (const auto key = rule_.word("listed_in")) {
      if (!model_.keys.has(*key)) return rule_.has("all_if_unlisted");
      return contains(own_list(*key), static_cast<double>(index));
    }
    if (!rule_.has("period")) return false;
    const std::int64_t prefix = dense_prefix();
    if (index < prefix) return (index + 1) % *model_.keys.count(kPrefixPeriod) == 0;

    const std::int64_t period =
        model_.keys.count(rule_.word("period_key").value_or("")).value_or(*rule_.count("period"));
    if (index == 0 && rule_.has("first")) return true;
    if (index == depth_ - 1 && rule_.word("last") == "by_default") return true;
    if (index == depth_ - 1 && rule_.word("last") == "if_absent" && depth_ < period) return true;
    if (rule_.word("place") == "start") return index % period == 0;
    if (rule_.word("place") == "from_last") return (depth_ - 1 - index) % period == 0;
    return (index - prefix + 1) % period == 0;
  }

  /// Despite its name, no_rope_layers holds 1 for a layer that rotates.
  [[nodiscard]] bool has_rope(std::int64_t index) const {
    for (const char* key : {"no_rope_layers", "layer_rope_theta"}) {
      if (const auto value = entry(key, index)) return *value != 0;
    }
    if (model_.type.has("layer_bases_only_switch")) return !is_other(index);
    const char* interval = "no_rope_layer_interval";
    return !model_.reads(interval) || (index + 1) % *model_.keys.count(interval) != 0;
  }

  /// Cohere's mixtures of experts start with dense layers, which have a pattern of their own.
  [[nodiscard]] std::int64_t dense_prefix() const {
    const char* key = "first_k_dense_replace";
    return model_.reads(key) && model_.keys.number(key) != 0 ? *model_.keys.count(key) : 0;
  }

  [[nodiscard]] bool is_dense_with_rope(std::int64_t index) const {
    if (!model_.reads(kPrefixPeriod) || model_.keys.count(kPrefixPeriod) != 1) return false;
    const auto& kinds = words("mlp_layer_types");
    if (!kinds) return index < dense_prefix();
    return index < std::ssize(*kinds) && (*kinds)[index] == "dense";
  }

  void apply_overrides(std::vector<Layer>& all) const {
    const Section overrides = model_.stated.child("per_layer_config");
    for (const std::string& key : overrides.names_of_children()) {
      const double index = parse_number(key).value_or(-1);
      if (!(index >= 0 && index < static_cast<double>(depth_))) {
        overrides.refuse_key(key, "needs to be a layer's index, from 0 to ", depth_ - 1);
      }
      refuse_rotation_keys(overrides.child(key));
      all[static_cast<std::size_t>(index)].head_size = overrides.child(key).count("head_dim");
    }
  }

  static constexpr const char* kPrefixPeriod = "prefix_dense_sliding_window_pattern";

  const TextModel& model_;
  Section rule_;
  // Each list is read once, and not again for each layer.
  mutable std::map<std::string, std::vector<double>> numbers_;
  mutable std::map<std::string, std::optional<std::vector<std::string>>> words_;
  std::optional<std::vector<std::string>> types_;
  std::int64_t depth_;
};

}  // namespace

std::vector<Layer> layers_of(const TextModel& model) { return Stack(model).layers(); }

Layer layer_of_type(const TextModel& model, const std::string& type) {
  Layer layer{type};
  layer.has_attention = !contains(std::array{"linear_attention", "mlp", "moe"}, type);
  layer.rotates = layer.has_attention && is_switched_on(model) && type_rotates(model, type);
  // Gemma 4's older configs give the wider heads of its full layers in this way.
  const bool is_global = type == "full_attention" && !model.stated.mentions("per_layer_config");
  if (is_global && model.reads("global_head_dim")) layer.head_size = model.count("global_head_dim");
  return layer;
}

std::string usual_layer_type(const std::string& name) {
  if (contains(std::array{"conv", "mamba", "recurrent"}, name)) return "linear_attention";
  if (name == "deepseek_sparse_attention" || name == "qwen_sparse_attention") {
    return "indexed_attention";
  }
  return name == "attention" ? "full_attention" : name;
}

}  // namespace ropewalk::detail
