#include "config/rotation.hpp"

#include <algorithm>
#include <cmath>
#include <string>

#include "angles/limits.hpp"
#include "config/axes.hpp"
#include "config/rope_block.hpp"
#include "config/scaling_keys.hpp"
#include "config/unknown_type.hpp"
#include "config/unread_keys.hpp"

namespace ropewalk::detail {
namespace {

constexpr const char* kBase = "rope_theta";
constexpr const char* kFraction = "partial_rotary_factor";
constexpr const char* kRopePart = "qk_rope_head_dim";

class RotationReader {
 public:
  RotationReader(const TextModel& model, const Layer& layer, const ConfigOptions& options)
      : model_(model),
        layer_(layer),
        options_(options),
        // A layer that does not rotate has no block, so its sizes are those of one that does.
        block_(rope_block(model, layer.rotates ? layer.type : any_rotating_type(model))) {}

  [[nodiscard]] RopeConfig read() const {
    RopeConfig config;
    config.pairing = options_.pairing ? *options_.pairing : own_pairing();
    config.head_size = head_size();
    config.max_positions = model_.stated.count(model_.spelling("max_position_embeddings"));
    if (block_.is_off) return unrotated(config);

    config.rotary_dim = is_proportional() ? even_width(config.head_size, 1, model_.keys, "head_dim")
                                          : rotary_dim(config.head_size);
    config.base = base(config);
    config.scaling =
        read_scaling({model_, block_, options_.seq_len.value_or(0), config.rotary_dim / 2});
    config.frequencies = frequencies(config);
    const auto* yarn = std::get_if<YarnScaling>(&config.scaling);
    if (yarn != nullptr && model_.is_latent()) config.softmax_factor = softmax_factor(*yarn);
    arrange_axes(model_, block_.keys, config);
    refuse_unread_keys(model_, config, model_.is_listed() ? own_pairing() : config.pairing);
    if (!model_.is_listed()) require_all_stated(model_, block_.keys, config);
    config.frequencies.pairing = config.pairing;
    config.frequencies.head_size = config.head_size;
    config.frequencies.is_axial = config.is_axial;
    return layer_.rotates ? config : unrotated(config);
  }

 private:
  static std::string any_rotating_type(const TextModel& model) {
    const std::vector<std::string> names = names_of_blocks(model);
    return names.empty() ? "full_attention" : names.front();
  }

  static RopeConfig unrotated(const RopeConfig& config) {
    return {.head_size = config.head_size,
            .pairing = config.pairing,
            .frequencies = {.radians = {}, .rotates = false},
            .softmax_factor = config.softmax_factor,
            .max_positions = config.max_positions,
            .axis_map = config.axis_map,
            .is_axial = config.is_axial,
            .rotates = false};
  }

  [[nodiscard]] bool rotates_tail() const { return model_.type.has("rotates_tail"); }
  [[nodiscard]] bool is_proportional() const { return rope_type(block_.keys) == "proportional"; }

  [[nodiscard]] Pairing own_pairing() const {
    if (!model_.is_listed()) refuse_unknown_type(model_, "the pairing is not known");
    const bool interleaves = model_.reads("rope_interleave")
                                 ? model_.keys.is_true("rope_interleave")
                                 : model_.type.word("pairing") == "interleaved";
    return interleaves ? Pairing::interleaved : Pairing::half_split;
  }

  [[nodiscard]] std::int64_t head_size() const {
    std::string key = model_.is_latent() ? kRopePart : model_.spelling("head_dim");
    // A null sets the type's default aside.
    const Section& owner =
        model_.stated.is_null(key) && !model_.is_latent() ? model_.stated : model_.keys;
    auto size = layer_.head_size ? layer_.head_size : owner.count(key);
    if (model_.is_borrowed && size && !layer_.head_size && !model_.stated.has(key)) {
      model_.stated.refuse_key(key, "is missing; add it, since like does not give a head size");
    }
    if (!size || model_.type.has("ignores_head_dim")) {
      key = model_.reads("embed_dim") ? "embed_dim" : "hidden_size";
      const char* heads = "num_attention_heads";
      const char* user = "a config without head_dim";
      size = model_.type.count("head_multiple").value_or(1) *
             model_.keys.required(model_.count(key), key, user);
      *size /= model_.keys.required(model_.count(heads), heads, user);
    }
    if (*size < 2 || *size > kMaxRotaryDim) {
      model_.keys.refuse_key(key, "gives a head size of ", *size, "; it needs one from 2 to ",
                             kMaxRotaryDim);
    }
    // transformers would size the frequencies by it, but not the heads.
    const bool is_fixed = model_.type.has("ignores_head_dim") || model_.type.has("ties_head_dim");
    if (is_fixed && model_.stated.count("head_dim").value_or(*size) != *size) {
      model_.stated.refuse_key("head_dim", "is not ", *size, ", which the other keys give");
    }
    return rotates_tail() ? tail_size(*size) : *size;
  }

  /// DeepSeek-V4 rotates the end of each head, which then plays the part of MLA's rope part.
  [[nodiscard]] std::int64_t tail_size(std::int64_t head_size) const {
    const Section owner = block_.keys.over(model_.stated);
    if (!owner.has(kFraction) && owner.has(kRopePart)) return *owner.count(kRopePart);
    const double fraction = owner.positive(kFraction).value_or(*block_.rope.positive("fraction"));
    return even_width(head_size, fraction, owner, kFraction);
  }

  /// The block's `key`, or else the top-level key that the type reads for it, or else its default.
  [[nodiscard]] std::optional<double> parameter(const char* key, const std::string& fact) const {
    if (block_.keys.has(key) && !block_.is_default) return block_.keys.positive(key);
    const auto own_key = block_.rope.word(fact + "_key");
    if (own_key && !block_.keys.has(key)) {
      if (const auto value = model_.stated.positive(model_.spelling(*own_key))) return value;
      if (const auto value = model_.keys.positive(*own_key)) return value;
    }
    const auto usual =
        block_.keys.has(key) ? block_.keys.positive(key) : block_.rope.positive(fact);
    const bool is_for_other_layers = block_.is_per_layer && own_key && own_key != key;
    if (model_.stated.has(key) && !is_for_other_layers &&
        model_.stated.positive(key) != usual.value_or(1)) {
      model_.stated.refuse_key(key, "is ", *model_.stated.number(key),
                               ", but transformers does not read it there for this model type; "
                               "remove it to do the same");
    }
    return usual;
  }

  [[nodiscard]] double base(const RopeConfig& so_far) const {
    if (layer_.base) return *layer_.base;
    const std::optional<double> stated = parameter(kBase, "base");
    if (model_.is_borrowed) require_own_base();
    // The base may be under a key that is not read, which is the better thing to name.
    if (!stated) refuse_unread_keys(model_, so_far, so_far.pairing);
    return block_.keys.required(stated, kBase,
                                model_.is_listed() ? "this model type" : "an unknown model type");
  }

  /// Types that rotate alike still differ in their default bases.
  void require_own_base() const {
    const auto own_key = block_.rope.word("base_key");
    if (block_.keys.has(kBase) && !block_.is_default) return;
    if (own_key ? model_.stated.has(*own_key) : model_.type.has("ignores_blocks")) return;
    model_.stated.refuse_key(own_key.value_or("rope_parameters"),
                             "is missing; add it, since like does not give a base");
  }

  [[nodiscard]] double fraction() const { return parameter(kFraction, "fraction").value_or(1); }

  [[nodiscard]] std::int64_t rotary_dim(std::int64_t head_size) const {
    const Section owner = block_.keys.over(model_.keys);
    if (rotates_tail()) return even_width(head_size, 1, owner, kRopePart);
    if (model_.type.has("grid_axes")) {
      const std::int64_t spare = head_size % (std::int64_t{2} * grid_axes(model_));
      return even_width(head_size - spare, 1, owner, "head_dim");
    }
    if (model_.reads("rotary_dim") && owner.has("rotary_dim") &&
        (!model_.type.has("partial") || !owner.has(model_.spelling(kFraction)))) {
      return checked_width(static_cast<double>(*owner.count("rotary_dim")), head_size, owner,
                           "rotary_dim");
    }
    const bool is_partial = model_.type.has("partial") && !model_.is_latent();
    if (!is_partial && fraction() != 1 && !is_share_of_latent_head(head_size)) {
      owner.refuse_key(kFraction, "is ", fraction(), ", but in transformers this model type ",
                       "rotates all ", head_size, " channels; remove it to do the same");
    }
    const std::string key = model_.spelling(block_.rope.word("fraction_key").value_or(kFraction));
    return even_width(head_size, is_partial ? fraction() : 1, owner,
                      owner.has(kFraction) ? kFraction
                      : owner.has(key)     ? key
                                           : "head_dim");
  }

  /// Mistral 4 states the fraction of the whole head that its rope part takes.
  [[nodiscard]] bool is_share_of_latent_head(std::int64_t rope_part) const {
    if (!model_.is_latent() || !model_.is_listed()) return false;
    const auto rope = static_cast<double>(rope_part);
    const double whole = rope + model_.keys.number("qk_nope_head_dim").value_or(0);
    return block_.is_default || std::floor(whole * fraction()) == rope;
  }

  static std::int64_t even_width(std::int64_t head_size, double fraction, const Section& owner,
                                 const std::string& key) {
    return checked_width(std::floor(static_cast<double>(head_size) * fraction), head_size, owner,
                         key);
  }

  static std::int64_t checked_width(double width, std::int64_t head_size, const Section& owner,
                                    const std::string& key) {
    if (width >= 2 && width <= static_cast<double>(head_size) && std::fmod(width, 2) == 0) {
      return static_cast<std::int64_t>(width);
    }
    owner.refuse_key(key, "gives a rotary width of ", width,
                     "; it needs an even one from 2 to the head size, ", head_size);
  }

  [[nodiscard]] Frequencies frequencies(const RopeConfig& config) const {
    Frequencies result;
    try {
      result = make_frequencies(config.rotary_dim, config.base, config.scaling);
    } catch (const Error& error) {
      refuse(model_.stated.source(), error.what());
    }
    if (is_proportional()) {
      if (fraction() > 1) block_.keys.refuse_key(kFraction, "needs to be at most 1");
      // The pairs span the whole head, and the slow ones stand still.
      const auto turning = static_cast<std::ptrdiff_t>(fraction() * config.rotary_dim / 2);
      std::fill(result.radians.begin() + turning, result.radians.end(), 0);
    }
    if (model_.type.has("clockwise")) {
      for (double& radians : result.radians) radians = -radians;
    }
    return result;
  }

  const TextModel& model_;
  const Layer& layer_;
  const ConfigOptions& options_;
  RopeBlock block_;
};

}  // namespace

RopeConfig rotation_of(const TextModel& model, const Layer& layer, const ConfigOptions& options) {
  return RotationReader(model, layer, options).read();
}

}  // namespace ropewalk::detail
