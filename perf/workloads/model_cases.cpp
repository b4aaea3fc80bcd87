#include "workloads/model_cases.hpp"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "config/layers.hpp"
#include "config/text_model.hpp"
#include "ropewalk/model_config.hpp"

namespace ropewalk::perf {
namespace {

using Fields = nlohmann::ordered_json;

Fields merged(Fields fields, const Fields& more) {
  fields.update(more);
  return fields;
}

std::string dtype_of(const detail::Section& config) {
  const auto name = detail::first_of(config.word("dtype"), config.word("torch_dtype"), "");
  return name == "float16" ? "fp16" : name == "float32" ? "fp32" : "bf16";
}

class ModelCases {
 public:
  ModelCases(const ModelChoice& choice, const detail::Section& root)
      : choice_(choice),
        model_(detail::find_text_model(root, {})),
        layers_(detail::layers_of(model_)),
        dtype_(dtype_of(model_.stated.over(root))) {}

  /// Layers that differ only in their frequencies do the same work.
  void add_layer(std::size_t number, const RopeConfig& layer) {
    if (number < layers_.size() && !layers_[number].has_attention) return;
    if (std::ranges::count(head_sizes_, layer.head_size) == 0)
      head_sizes_.push_back(layer.head_size);
    const Fields sizes = sizes_of(layer);
    const Fields shape = layer.rotates ? merged(sizes, rotation_of(layer)) : sizes;
    if (std::ranges::count(shapes_, shape) > 0) return;
    shapes_.push_back(shape);
    if (model_.is_latent()) return add_mla(shape, layer);
    if (!layer.rotates)
      return add("write", shape, {{"operation", "write_kv_cache"}, {"cache", "nhd"}});
    const Fields norm = norm_fields();
    if (norm.contains("norm_sums")) add("sums", sizes, {{"operation", "sum_squares"}});
    add("rope", merged(shape, norm), {{"operation", "apply_rope"}});
    if (layer.is_axial) return;
    if (model_.type.has("rotates_tail")) {
      return add("rope+entry", merged(shape, norm),
                 {{"operation", "rope_and_cache"},
                  {"cache", "entry"},
                  {"format", "deepseek_v4"},
                  {"layout", "right"},
                  {"page_size", 64}});
    }
    Fields fused = merged(norm, {{"operation", "rope_and_cache"}, {"cache", "nhd"}});
    if (model_.type.child("qk_norm").has("has_v_norm")) fused["v_norm"] = true;
    add("rope+write", shape, fused);
    add("rope+fp8", shape, merged(fused, {{"cache_dtype", "e4m3"}}));
  }

  [[nodiscard]] std::string text() const {
    const Fields defaults{{"dtype", dtype_},
                          {"layout", "packed"},
                          {"yardstick", "plain_copy"},
                          {"seq_len", {1, 16, 256, 1024, 8192}},
                          {"quick_seq_len", {16}}};
    std::string text =
        R"({"workload": "config", "defaults": )" + defaults.dump() + R"(, "cases": [)";
    for (const Fields& call : cases_)
      text += (&call == cases_.data() ? "\n  " : ",\n  ") + call.dump();
    return text + "]}";
  }

 private:
  void add(std::string name, const Fields& shape, const Fields& call) {
    if (shapes_.size() > 1) name += ":" + std::to_string(shapes_.size());
    cases_.push_back(merged(merged({{"name", name}}, call), shape));
  }

  void add_mla(Fields shape, const RopeConfig& layer) {
    const auto stated = [&](const char* key) {
      return model_.keys.required(model_.count(key), key, "an MLA model");
    };
    shape["rotary_dim"] = layer.head_size;
    shape["head_size"] = stated("kv_lora_rank");
    const char* fused = layer.rotates ? "rope_and_cache_mla" : "write_kv_cache";
    const Fields call{{"operation", fused}, {"cache", "mla"}, {"page_size", 64}};
    add("mla", shape, call);
    add("mla+fp8", shape, merged(call, {{"cache_dtype", "e4m3"}}));
    const Fields keys{{"q_heads", shape["q_heads"]},
                      {"head_size", stated("qk_nope_head_dim")},
                      {"rotary_dim", layer.head_size}};
    add("concat-k", keys, {{"operation", "concat_mla_k"}, {"angles", "none"}});
  }

  /// As in the engines, shards have copies of the key heads if there are fewer of those.
  [[nodiscard]] Fields sizes_of(const RopeConfig& layer) const {
    const std::size_t kind = std::ranges::find(head_sizes_, layer.head_size) - head_sizes_.begin();
    const bool is_given = !layer.kv_heads && kind < choice_.kv_heads.size();
    const auto kv_heads = is_given ? choice_.kv_heads[kind] : layer.kv_heads;
    if (!layer.query_heads)
      fail("it does not give one number of query heads; write a file for --cases");
    if (!kv_heads) {
      fail(
          "it does not give one number of key heads; add --kv-heads, with a number for each head "
          "size. That of " +
          std::to_string(layer.head_size) + " is number " + std::to_string(kind + 1));
    }
    const std::int64_t shards = choice_.shards;
    if (*layer.query_heads % shards != 0 || (*kv_heads % shards != 0 && shards % *kv_heads != 0)) {
      fail("its " + std::to_string(*layer.query_heads) + " query heads and " +
           std::to_string(*kv_heads) + " key heads do not go into " + std::to_string(shards) +
           " shards");
    }
    return {{"q_heads", *layer.query_heads / shards},
            {"kv_heads", std::max<std::int64_t>(*kv_heads / shards, 1)},
            {"head_size", whole_head_size(layer)}};
  }

  /// DeepSeek-V4 rotates the end of a wider head.
  [[nodiscard]] std::int64_t whole_head_size(const RopeConfig& layer) const {
    if (!model_.type.has("rotates_tail")) return layer.head_size;
    return model_.count("head_dim").value_or(512);
  }

  [[nodiscard]] Fields rotation_of(const RopeConfig& layer) const {
    Fields fields{{"rotary_dim", layer.rotary_dim}};
    if (layer.pairing == Pairing::interleaved) fields["pairing"] = "interleaved";
    if (model_.type.has("rotates_tail"))
      fields["rotary_offset"] = whole_head_size(layer) - layer.rotary_dim;
    if (!layer.axis_map) return fields;
    std::vector<int> axes(layer.axis_map->pairs());
    std::vector<int> sections(layer.axis_map->axes());
    for (int pair = 0; pair < std::ssize(axes); ++pair)
      ++sections.at(axes[pair] = layer.axis_map->axis_of(pair));
    std::erase(sections, 0);
    fields["sections"] = sections;
    if (!std::ranges::is_sorted(axes)) fields["interleaved_sections"] = true;
    return fields;
  }

  [[nodiscard]] Fields norm_fields() const {
    const detail::Section norm = model_.type.child("qk_norm");
    const auto key = norm.word("switch");
    if (norm.is_empty() || (key && !model_.stated.flag(*key).value_or(norm.is_true("is_on"))))
      return Fields::object();
    const auto variants = norm.words("variants").value_or(std::vector<std::string>());
    Fields fields{{"norm", true}, {"norm_variant", variants}};
    if (choice_.shards > 1 && variants == std::vector<std::string>{"across_heads"})
      fields["norm_sums"] = true;
    return fields;
  }

  [[noreturn]] void fail(const std::string& problem) const {
    throw std::invalid_argument(choice_.config.string() + ": " + problem);
  }

  const ModelChoice& choice_;
  detail::TextModel model_;
  std::vector<detail::Layer> layers_;
  std::string dtype_;
  std::vector<std::int64_t> head_sizes_;
  std::vector<Fields> shapes_;
  std::vector<Fields> cases_;
};

}  // namespace

std::string cases_of_model(const ModelChoice& choice) {
  const RopeConfig first = read_config(choice.config, {.layer = 0});
  const auto file = is_directory(choice.config) ? choice.config / "config.json" : choice.config;
  std::ostringstream text;
  text << std::ifstream(file, std::ios::binary).rdbuf();
  ModelCases cases(choice, detail::Section(file.string(), text.str()));
  for (std::int64_t layer = 0; layer < first.layers.value_or(1); ++layer)
    cases.add_layer(layer, read_config(file, {.layer = layer}));
  return cases.text();
}

}  // namespace ropewalk::perf
