#include "config/scaling_keys.hpp"

#include <string>
#include <vector>

namespace ropewalk::detail {
namespace {

double needed(const ScalingKeys& keys, const std::string& key) {
  return keys.block.required(keys.block.positive(key), key, "this rope type");
}

std::int64_t max_positions(const ScalingKeys& keys) {
  return keys.model.required(keys.max_positions, "max_position_embeddings", "this rope type");
}

std::int64_t original_max_positions(const ScalingKeys& keys) {
  const std::string key = "original_max_position_embeddings";
  return keys.block.required(
      first_of(keys.model.count(key), keys.block.count(key), keys.max_positions), key,
      "this rope type");
}

double factor_or_growth(const ScalingKeys& keys) {
  if (const auto factor = keys.block.positive("factor")) return *factor;
  return static_cast<double>(max_positions(keys)) /
         static_cast<double>(original_max_positions(keys));
}

std::vector<double> one_per_pair(const ScalingKeys& keys, const std::string& key) {
  std::vector<double> values = keys.block.required(keys.block.numbers(key), key, "longrope");
  if (static_cast<std::int64_t>(values.size()) == keys.pairs) return values;
  keys.block.refuse_key(key, "has ", values.size(), " values; it needs ", keys.pairs,
                        ", half the rotary width");
}

Scaling dynamic(const ScalingKeys& keys) {
  // Hunyuan spells NTK-alpha this way.
  if (const auto alpha = keys.block.positive("alpha")) return NtkScaling{*alpha};
  return DynamicNtkScaling{needed(keys, "factor"), max_positions(keys), keys.seq_len};
}

Scaling yarn(const ScalingKeys& keys) {
  const Section& block = keys.block;
  return YarnScaling{.factor = factor_or_growth(keys),
                     .original_max_positions = original_max_positions(keys),
                     .beta_fast = block.positive("beta_fast").value_or(32),
                     .beta_slow = block.positive("beta_slow").value_or(1),
                     .truncate = block.flag("truncate").value_or(true),
                     .mscale = block.number("mscale").value_or(0),
                     .mscale_all_dim = block.number("mscale_all_dim").value_or(0),
                     .attention_factor = block.positive("attention_factor")};
}

Scaling llama3(const ScalingKeys& keys) {
  return Llama3Scaling{needed(keys, "factor"), original_max_positions(keys),
                       needed(keys, "low_freq_factor"), needed(keys, "high_freq_factor")};
}

Scaling longrope(const ScalingKeys& keys) {
  return LongRopeScaling{.factor = factor_or_growth(keys),
                         .original_max_positions = original_max_positions(keys),
                         .short_factors = one_per_pair(keys, "short_factor"),
                         .long_factors = one_per_pair(keys, "long_factor"),
                         .seq_len = keys.seq_len,
                         .attention_factor = keys.block.positive("attention_factor")};
}

}  // namespace

Scaling read_scaling(const ScalingKeys& keys) {
  const Section& block = keys.block;
  const std::string key = block.has("rope_type") ? "rope_type" : "type";
  const std::string type = block.word(key).value_or("default");
  if (type == "default" || type == "mrope") return NoScaling{};
  if (type == "linear") return LinearScaling{needed(keys, "factor")};
  if (type == "dynamic") return dynamic(keys);
  if (type == "llama3") return llama3(keys);
  // The first Phi-3 configs call LongRoPE "su" or "yarn".
  const bool is_early_phi3 = type == "su" || (type == "yarn" && block.has("long_factor"));
  if (type == "longrope" || is_early_phi3) return longrope(keys);
  if (type == "yarn") return yarn(keys);
  block.refuse_key(key, "is '", type.substr(0, 60),
                   "'; it needs to be default, linear, dynamic, yarn, llama3 or longrope. For "
                   "another scheme, fill in Frequencies yourself");
}

}  // namespace ropewalk::detail
