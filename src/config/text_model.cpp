#include "config/text_model.hpp"

#include "config/model_types.hpp"

namespace ropewalk::detail {
namespace {

Section facts_of(const std::string& name) {
  return find_model_type(name).value_or(unlisted_model_type());
}

/// Empty if the config holds no other.
Section inner_config(const Section& config, const Section& type) {
  Section inner = config.child(type.word("text_key").value_or("text_config"));
  for (const char* key : {"text_config", "thinker_config", "llm_config", "language_config"}) {
    if (inner.is_empty()) inner = config.child(key);
  }
  return inner;
}

Section borrowed_facts(const Section& config, const std::string& like) {
  Section type = facts_of(like);
  while (type.has("text_type")) type = facts_of(*type.word("text_type"));
  if (type.has("pairing")) return type;
  refuse(config.source(), "like is '", like.substr(0, 60),
         "'; it needs to be a model type whose rotation ropewalk knows, such as llama");
}

}  // namespace

std::string TextModel::spelling(const std::string& key) const {
  const auto own = type.child("spellings").word(key);
  if (!own || !stated.has(*own)) return key;
  if (key != "layer_types" && stated.has(key) && stated.number(key) != stated.number(*own)) {
    stated.refuse_key(*own, "and ", key, " name one value, but differ; remove one");
  }
  return *own;
}

TextModel find_text_model(const Section& root, const std::optional<std::string>& like) {
  Section config = root;
  std::string name = root.word("model_type").value_or("");
  Section type = facts_of(name);
  Section wrappers_defaults = type.child("text_defaults");
  for (Section inner = inner_config(config, type); !inner.is_empty();
       inner = inner_config(config, type)) {
    const std::string usual = type.word("text_type").value_or(name);
    name = type.has("text_type_is_fixed") ? usual : inner.word("model_type").value_or(usual);
    name = type.child("renames").word(name).value_or(name);
    wrappers_defaults = type.child("text_defaults");
    type = facts_of(name);
    config = inner;
  }
  if (like && *like != name) {
    type = borrowed_facts(config, *like);
    return {name, type, config, config.over(type.child("defaults")), true};
  }
  // Older configs have the text model's keys beside the wrapper's. Where the text model could be
  // of any type, they do not say which.
  while (type.has("text_type")) {
    if (type.has("needs_text_config")) config.refuse_key("text_config", "is missing; add it");
    wrappers_defaults = type.child("text_defaults");
    type =
        type.has("text_type_is_fixed") ? facts_of(*type.word("text_type")) : unlisted_model_type();
  }
  if (type.has("unsupported")) {
    config.refuse_key(
        "model_type", "is '", name,
        "', which has no single rotation of pairs by whole positions that ropewalk "
        "can read; pass the config of one of its parts, or fill in Frequencies yourself");
  }
  return {name, type, config, config.over(wrappers_defaults).over(type.child("defaults"))};
}

}  // namespace ropewalk::detail
