#include "config/scaling_keys.hpp"

#include <array>
#include <string>
#include <vector>

#include "config/axes.hpp"

namespace ropewalk::detail {
namespace {

constexpr const char* kOriginalLength = "original_max_position_embeddings";

/// Reads a block's scheme, and notes which keys it took.
class SchemeReader {
 public:
  explicit SchemeReader(const ScalingKeys& keys)
      : keys_(keys), model_(keys.model), block_(keys.block.keys) {}

  Scaling read() {
    const std::string type = rope_type(block_);
    if (type == "default" || type == "mrope") return NoScaling{};
    if (is_axial(model_)) return type == "axial" ? NoScaling{} : refuse_type("axial");
    // The first Phi-3 configs call LongRoPE "su" or "yarn".
    const bool is_early_phi3 = type == "su" || (type == "yarn" && block_.has("long_factor"));
    if (type == "longrope" || is_early_phi3) return longrope();
    if (model_.type.has("reads_mscales")) return refuse_type("default or longrope");
    if (type == "linear") return LinearScaling{needed("factor")};
    if (type == "proportional") return LinearScaling{positive("factor").value_or(1)};
    if (type == "dynamic") return dynamic();
    if (type == "llama3") return llama3();
    if (type == "yarn") return yarn();
    return refuse_type("default, linear, dynamic, yarn, llama3, longrope or proportional");
  }

  void refuse_other_keys() const {
    // These are read elsewhere, or change nothing.
    constexpr std::array kUsual{"rope_type",     "type",
                                "rope_theta",    "partial_rotary_factor",
                                "mrope_section", "mrope_interleaved",
                                kOriginalLength, "max_position_embeddings",
                                "finetuned"};
    // Published configs have these beside any scheme, and transformers leaves the rotation as it
    // is.
    constexpr std::array kIgnoredIfListed{"factor",
                                          "beta_fast",
                                          "beta_slow",
                                          "mscale",
                                          "mscale_all_dim",
                                          "attn_factor",
                                          "extrapolation_factor",
                                          "low_freq_factor",
                                          "high_freq_factor",
                                          "interleaved",
                                          "llama_4_scaling_beta",
                                          "truncate"};
    for (const std::string& key : block_.keys()) {
      if (!block_.has(key) || contains(kUsual, key) || contains(taken_, key)) continue;
      if (model_.is_listed() && contains(kIgnoredIfListed, key)) continue;
      if (key.ends_with("factor") && block_.holds(key, "1.0")) continue;
      block_.refuse_key(
          key,
          "bears on the rotation, but ropewalk does not read it for this model "
          "type and rope type; fill in Frequencies yourself, as the model's code does");
    }
  }

 private:
  [[noreturn]] NoScaling refuse_type(const char* choices) const {
    block_.refuse_key(block_.has("rope_type") ? "rope_type" : "type", "is '",
                      rope_type(block_).substr(0, 60), "'; it needs to be ", choices,
                      ". For another scheme, fill in Frequencies yourself");
  }

  const char* take(const char* key) { return taken_.emplace_back(key); }
  std::optional<double> positive(const char* key) { return block_.positive(take(key)); }
  double needed(const char* key) { return block_.required(positive(key), key, "this rope type"); }

  [[nodiscard]] std::int64_t max_positions() const {
    const char* key = "max_position_embeddings";
    return model_.keys.required(model_.count(key), key, "this rope type");
  }

  /// Phi-3 keeps it outside the block, so there it wins, unless each layer type has a block.
  [[nodiscard]] std::int64_t original_max_positions() const {
    const Section owner = keys_.block.is_per_layer ? block_ : model_.keys.over(block_);
    return block_.required(
        first_of(owner.count(kOriginalLength), model_.count("max_position_embeddings")),
        kOriginalLength, "this rope type");
  }

  double factor_or_growth() {
    if (const auto factor = positive("factor")) return *factor;
    return static_cast<double>(max_positions()) / static_cast<double>(original_max_positions());
  }

  std::vector<double> one_per_pair(const char* key) {
    std::vector<double> values = block_.required(block_.numbers(take(key)), key, "longrope");
    if (std::ssize(values) == keys_.pairs) return values;
    block_.refuse_key(key, "has ", values.size(), " values; it needs ", keys_.pairs,
                      ", half the rotary width");
  }

  Scaling dynamic() {
    // Hunyuan spells NTK-alpha this way, and leaves the keys of other schemes beside it.
    if (model_.type.has("reads_alpha") && block_.has("alpha")) {
      for (const char* key : {"factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim"})
        take(key);
      return NtkScaling{needed("alpha")};
    }
    return DynamicNtkScaling{needed("factor"), max_positions(), keys_.seq_len};
  }

  Scaling yarn() {
    const bool truncates = block_.flag(take("truncate")).value_or(true);
    if (!truncates && keys_.block.is_per_layer && model_.is_listed()) {
      block_.refuse_key("truncate",
                        "is false, which transformers overlooks in a layer type's "
                        "block; remove it to do the same, or fill in Frequencies yourself");
    }
    return YarnScaling{.factor = factor_or_growth(),
                       .original_max_positions = original_max_positions(),
                       .beta_fast = positive("beta_fast").value_or(32),
                       .beta_slow = positive("beta_slow").value_or(1),
                       .truncate = truncates,
                       .mscale = block_.number(take("mscale")).value_or(0),
                       .mscale_all_dim = block_.number(take("mscale_all_dim")).value_or(0),
                       .attention_factor = positive("attention_factor")};
  }

  Scaling llama3() {
    return Llama3Scaling{needed("factor"), original_max_positions(), needed("low_freq_factor"),
                         needed("high_freq_factor")};
  }

  Scaling longrope() {
    LongRopeScaling scaling{.factor = factor_or_growth(),
                            .original_max_positions = original_max_positions(),
                            .short_factors = one_per_pair("short_factor"),
                            .long_factors = one_per_pair("long_factor"),
                            .seq_len = keys_.seq_len,
                            .attention_factor = positive("attention_factor")};
    if (!model_.type.has("reads_mscales")) return scaling;
    scaling.attention_factor = needed("short_mscale");
    take("long_mscale");
    if (keys_.seq_len <= scaling.original_max_positions) return scaling;
    block_.refuse_key("long_mscale",
                      "applies at this seq_len, where transformers keeps to "
                      "short_factor and vLLM takes long_factor; choose one with "
                      "make_frequencies");
  }

  const ScalingKeys& keys_;
  const TextModel& model_;
  const Section& block_;
  std::vector<const char*> taken_;
};

}  // namespace

std::string rope_type(const Section& block) {
  return block.word(block.has("rope_type") ? "rope_type" : "type").value_or("default");
}

Scaling read_scaling(const ScalingKeys& keys) {
  SchemeReader reader(keys);
  Scaling scaling = reader.read();
  reader.refuse_other_keys();
  return scaling;
}

}  // namespace ropewalk::detail
