#include "ropewalk/model_config.hpp"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <set>
#include <string>
#include <system_error>
#include <vector>

#include "config/counts.hpp"
#include "config/json.hpp"
#include "config/layers.hpp"
#include "config/rope_block.hpp"
#include "config/rotation.hpp"
#include "config/text_model.hpp"

namespace ropewalk {
namespace detail {
namespace {

// Each kind's rotation is read in full.
constexpr std::size_t kMostKinds = 16;

/// Empty without an axis map.
std::vector<int> axes_of(const RopeConfig& config) {
  std::vector<int> axes;
  for (int pair = 0; config.axis_map && pair < config.axis_map->pairs(); ++pair) {
    axes.push_back(config.axis_map->axis_of(pair));
  }
  return axes;
}

bool rotate_alike(const RopeConfig& a, const RopeConfig& b) {
  return a.head_size == b.head_size && a.frequencies.radians == b.frequencies.radians &&
         a.frequencies.magnitude == b.frequencies.magnitude &&
         (!a.rotates || axes_of(a) == axes_of(b));
}

/// Finds the layers that the options ask for, and their one rotation.
class LayerChoice {
 public:
  LayerChoice(const TextModel& model, const ConfigOptions& options)
      : model_(model), options_(options), layers_(layers_of(model)) {
    knows_indices_ = !layers_.empty();
    if (knows_indices_) return;
    for (const std::string& name : names_of_blocks(model))
      layers_.push_back(layer_of_type(model, name));
    if (layers_.empty()) layers_.push_back(layer_of_type(model, "full_attention"));
  }

  [[nodiscard]] RopeConfig read() const {
    if (options_.layer) return of_index(*options_.layer);
    return options_.layer_type ? of_type(usual_layer_type(*options_.layer_type)) : of_model();
  }

 private:
  [[nodiscard]] RopeConfig of_index(std::int64_t index) const {
    const auto depth = knows_indices_ ? std::ssize(layers_) : model_.count("num_hidden_layers");
    if (index < 0) fail("layer is ", index, "; it needs to be at least 0");
    if (depth && index >= *depth)
      fail("layer is ", index, "; it needs to be from 0 to ", *depth - 1);
    if (!knows_indices_) {
      if (options_.layer_type) return of_type(usual_layer_type(*options_.layer_type));
      if (const auto config = shared_rotation(layers_)) return *config;
      model_.stated.refuse_key("layer_types", "is missing; add it, or pass layer_type ", choices());
    }
    const Layer& layer = layers_[index];
    if (options_.layer_type && usual_layer_type(*options_.layer_type) != layer.type) {
      fail("layer_type is '", options_.layer_type->substr(0, 60), "', but layer ", index, " is ",
           layer.type.substr(0, 60));
    }
    return rotation_of(model_, layer, options_);
  }

  [[nodiscard]] RopeConfig of_type(std::string type) const {
    // RecurrentGemma's one kind of attention goes by both names.
    if (type == "sliding_attention" && model_.reads("block_types")) type = "full_attention";
    std::vector<Layer> chosen = layers_;
    std::erase_if(chosen, [&](const Layer& layer) { return layer.type != type; });
    const bool has_block =
        contains(names_of_blocks(model_), type) || model_.type.child("block_of_layer").has(type);
    if (chosen.empty() && has_block) chosen = {layer_of_type(model_, type)};
    if (!chosen.empty()) {
      if (const auto config = shared_rotation(chosen)) return *config;
      fail("layer_type is '", type.substr(0, 60),
           "', and those layers rotate differently, so pass layer, a layer's index");
    }
    // A model whose layers are all alike need not say which of them have a window.
    const auto config = shared_rotation(layers_);
    if (config && (type == "full_attention" || type == "sliding_attention")) return *config;
    fail("layer_type is '", type.substr(0, 60), "'; this model has no such layer, so pass ",
         choices());
  }

  [[nodiscard]] RopeConfig of_model() const {
    if (const auto config = shared_rotation(layers_)) return *config;
    fail("layer_type is not given; this model's layers rotate differently, or some not at all, ",
         "so pass ", choices(), ", or pass layer, a layer's index");
  }

  /// Nothing if the layers differ.
  [[nodiscard]] std::optional<RopeConfig> shared_rotation(const std::vector<Layer>& layers) const {
    const RopeConfig first = rotation_of(model_, layers.front(), options_);
    std::vector<Layer> seen{layers.front()};
    for (const Layer& layer : layers) {
      if (contains(seen, layer)) continue;
      if (!rotate_alike(rotation_of(model_, layer, options_), first)) return std::nullopt;
      seen.push_back(layer);
      require_few_kinds(seen.size());
    }
    return first;
  }

  void require_few_kinds(std::size_t kinds) const {
    if (kinds <= kMostKinds) return;
    fail("the model has over ", kMostKinds, " kinds of layer, which no model does");
  }

  [[nodiscard]] std::string choices() const {
    std::set<std::string> types;
    for (const Layer& layer : layers_) types.insert(layer.type);
    std::string list;
    for (const std::string& type : types) list += (list.empty() ? "" : " or ") + type;
    return list.substr(0, 200);
  }

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    refuse(model_.stated.source(), parts...);
  }

  const TextModel& model_;
  const ConfigOptions& options_;
  std::vector<Layer> layers_;
  bool knows_indices_ = false;
};

RopeConfig parse(const std::string& source, std::string_view text, const ConfigOptions& options) {
  const TextModel model = find_text_model(Section(source, text), options.like);
  if (model.stated.is_true("alibi")) {
    model.stated.refuse_key("alibi", "is true, so this model has no rotation");
  }
  if (options.seq_len.value_or(0) < 0) {
    refuse(source, "seq_len is ", *options.seq_len, "; it needs to be at least 0");
  }
  RopeConfig config = LayerChoice(model, options).read();
  read_counts(model, config);
  return config;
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
