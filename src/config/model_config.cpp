#include "ropewalk/model_config.hpp"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <string>
#include <system_error>
#include <vector>

#include "angles/limits.hpp"
#include "config/lenient_json.hpp"
#include "config/model_types.hpp"
#include "config/scaling_keys.hpp"
#include "config/section.hpp"

namespace ropewalk {
namespace detail {
namespace {

Section text_model_of(const Section& root) {
  Section text = root.child("text_config");
  return text.is_empty() ? root : text;
}

class ConfigReader {
 public:
  ConfigReader(std::string_view source, const Section& root, const ConfigOptions& options)
      : source_(source),
        options_(options),
        model_(text_model_of(root)),
        type_name_(first_of(model_.word("model_type"), root.word("model_type"), std::string())),
        type_(find_model_type(type_name_)),
        block_(model_.child("rope_scaling")) {
    if (block_.is_empty()) block_ = model_.child("rope_parameters");
    choose_layer();
  }

  [[nodiscard]] RopeConfig read() const {
    if (model_.flag("alibi").value_or(false)) {
      model_.refuse_key("alibi", "is true, so this model has no rotation");
    }
    if (options_.seq_len.value_or(0) < 0) {
      refuse(source_, "seq_len is ", *options_.seq_len, "; it needs to be at least 0");
    }
    RopeConfig config;
    config.pairing = pairing();
    config.head_size = head_size();
    config.rotary_dim = rotary_dim(config.head_size);
    config.base = base();
    config.max_positions = count("max_position_embeddings", Family::gptj, "n_positions");
    config.scaling = read_scaling({model_, block_, config.max_positions,
                                   options_.seq_len.value_or(0), config.rotary_dim / 2});
    try {
      config.frequencies = make_frequencies(config.rotary_dim, config.base, config.scaling);
    } catch (const Error& error) {
      refuse(source_, error.what());
    }
    const auto* yarn = std::get_if<YarnScaling>(&config.scaling);
    if (yarn != nullptr && (is(Family::deepseek) || model_.has("qk_rope_head_dim"))) {
      config.softmax_factor = softmax_factor(*yarn);
    }
    config.axis_map = axis_map(config.rotary_dim / 2);
    return config;
  }

 private:
  [[nodiscard]] bool is(Family family) const { return type_.family == family; }
  [[nodiscard]] bool may_be(Family family) const { return is(family) || is(Family::unknown); }

  /// A key that one family may spell another way.
  [[nodiscard]] std::optional<std::int64_t> count(const char* key, Family family,
                                                  const char* other_key) const {
    return model_.count(may_be(family) && model_.has(other_key) ? other_key : key);
  }

  /// GPT-NeoX reads its own key in place of the usual one.
  [[nodiscard]] const char* usual_or_neox(const char* usual, const char* neox) const {
    return is(Family::neox) || (is(Family::unknown) && !model_.has(usual)) ? neox : usual;
  }

  /// Leaves block_ at the parameters of the layer type that was asked for.
  void choose_layer() {
    std::vector<std::string> layers = block_.names_of_children();
    const bool has_blocks = !layers.empty();
    const bool has_old_layers = is(Family::gemma3) || (is(Family::olmo3) && !block_.is_empty()) ||
                                model_.has("rope_local_base_freq");
    if (!has_blocks && !has_old_layers) return;
    if (!has_blocks) layers = {"full_attention", "sliding_attention"};

    const std::string layer = options_.layer_type.value_or(layers.size() == 1 ? layers[0] : "");
    if (std::find(layers.begin(), layers.end(), layer) == layers.end()) {
      std::string choices;
      for (const std::string& name : layers) choices += (choices.empty() ? "" : " or ") + name;
      refuse(source_, "layer_type is ", layer.empty() ? "not given" : "'" + layer + "'",
             "; this model's layers rotate differently, so pass ", choices.substr(0, 200));
    }
    is_local_ = layer == "sliding_attention" && has_old_layers && !is(Family::olmo3);
    // In the old spelling the block is the full layers', and the sliding layers get an empty one.
    if (has_blocks || layer == "sliding_attention") block_ = block_.child(layer);
  }

  [[nodiscard]] Pairing pairing() const {
    if (options_.pairing) return *options_.pairing;
    if (is(Family::unknown)) {
      model_.refuse_key("model_type",
                        type_name_.empty() ? "is missing" : "is '" + type_name_.substr(0, 60) + "'",
                        ", so the pairing is not known; pass it as the option pairing, half_split "
                        "or interleaved");
    }
    const bool can_switch = is(Family::deepseek) && type_.name != "deepseek_v2";
    const bool is_switched = can_switch && !model_.flag("rope_interleave").value_or(true);
    return is_switched ? Pairing::half_split : type_.pairing;
  }

  [[nodiscard]] std::int64_t head_size() const {
    const char* key = model_.has("qk_rope_head_dim") ? "qk_rope_head_dim" : "head_dim";
    std::int64_t size = model_.count(key).value_or(type_.head_size);
    if (size == 0) {
      key = "hidden_size";
      const char* user = "a config without head_dim";
      const auto width = model_.required(count(key, Family::gptj, "n_embd"), key, user);
      const char* heads = "num_attention_heads";
      size = width / model_.required(count(heads, Family::gptj, "n_head"), heads, user);
    }
    if (size >= 2 && size <= kMaxRotaryDim) return size;
    model_.refuse_key(key, "gives a head size of ", size, "; it needs one from 2 to ",
                      kMaxRotaryDim);
  }

  [[nodiscard]] std::int64_t rotary_dim(std::int64_t head_size) const {
    const char* key = "partial_rotary_factor";
    const Section& owner = block_.has(key) ? block_ : model_;
    if (!block_.has(key)) key = usual_or_neox(key, "rotary_pct");
    const auto size = static_cast<double>(head_size);
    double width = std::floor(size * owner.positive(key).value_or(type_.rotary_fraction));
    if (may_be(Family::gptj) && !owner.has(key) && model_.has("rotary_dim")) {
      key = "rotary_dim";
      width = static_cast<double>(*model_.count(key));
    }
    if (width >= 2 && width <= size && std::fmod(width, 2) == 0) {
      return static_cast<std::int64_t>(width);
    }
    owner.refuse_key(owner.has(key) ? key : "head_dim", "gives a rotary width of ", width,
                     "; it needs an even one from 2 to the head size, ", head_size);
  }

  [[nodiscard]] double base() const {
    if (const auto base = block_.positive("rope_theta")) return *base;
    if (is_local_) return model_.positive("rope_local_base_freq").value_or(1e4);
    return model_.positive(usual_or_neox("rope_theta", "rotary_emb_base")).value_or(type_.base);
  }

  [[nodiscard]] std::optional<AxisMap> axis_map(std::int64_t pairs) const {
    const char* key = "mrope_section";
    const bool has_axes = is(Family::sectioned_axes) || is(Family::interleaved_axes);
    if (!has_axes && !block_.has(key)) return std::nullopt;
    std::vector<int> sections;
    std::int64_t total = 0;
    const std::vector<double> usual(type_.sections.begin(), type_.sections.end());
    for (const double section : block_.numbers(key).value_or(usual)) {
      if (section < 0 || section > AxisMap::kMaxPairs || section != std::floor(section)) {
        block_.refuse_key(key, "holds ", section, "; it needs counts of pairs");
      }
      total += sections.emplace_back(static_cast<int>(section));
    }
    if (total != pairs || pairs > AxisMap::kMaxPairs || sections.size() > AxisMap::kMaxAxes) {
      block_.refuse_key(key, "has ", sections.size(), " sections of ", total,
                        " pairs in all; it needs at most ", AxisMap::kMaxAxes,
                        " that add up to half the rotary width, ", pairs, ", and to at most ",
                        AxisMap::kMaxPairs);
    }
    const bool interleaves =
        has_axes ? is(Family::interleaved_axes) : block_.flag("mrope_interleaved").value_or(false);
    return interleaves ? AxisMap::interleaved(sections) : AxisMap::sectioned(sections);
  }

  std::string_view source_;
  const ConfigOptions& options_;
  Section model_;
  std::string type_name_;
  ModelType type_;
  Section block_;
  bool is_local_ = false;
};

RopeConfig parse(const std::string& source, std::string_view text, const ConfigOptions& options) {
  const nlohmann::json document = parse_leniently(source, text);
  return ConfigReader(source, Section(source, document), options).read();
}

}  // namespace
}  // namespace detail

RopeConfig parse_config(std::string_view json, const ConfigOptions& options) {
  return detail::parse("ropewalk::parse_config", json, options);
}

RopeConfig read_config(const std::filesystem::path& path, const ConfigOptions& options) {
  std::error_code ignored;
  const auto file = std::filesystem::is_directory(path, ignored) ? path / "config.json" : path;
  const std::string source = "ropewalk::read_config: " + file.string();
  std::ifstream stream(file, std::ios::binary);
  std::string text;
  std::vector<char> chunk(1 << 16);
  while (stream && text.size() <= detail::kMaxConfigBytes) {
    stream.read(chunk.data(), static_cast<std::streamsize>(chunk.size()));
    text.append(chunk.data(), static_cast<std::size_t>(stream.gcount()));
  }
  if (!stream && !stream.eof()) {
    detail::refuse(source, "cannot read the file: ", std::generic_category().message(errno));
  }
  return detail::parse(source, text, options);
}

}  // namespace ropewalk
