#include "config/model_types.hpp"

namespace ropewalk::detail {
namespace {

constexpr const char* kSource = "ropewalk's table of model types";

struct ModelType {
  std::string_view name;
  std::string_view facts;
};

constexpr ModelType kModelTypes[] = {
#include "config/model_types.inc"
};

}  // namespace

std::optional<Section> find_model_type(std::string_view name) {
  // The text half of a multimodal model rotates as its whole does.
  for (const std::string_view suffix : {"", "_model", "_text"}) {
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
    for (const ModelType& type : kModelTypes) {
      if (type.name == name) return Section(kSource, type.facts);
    }
  }
  return std::nullopt;
}

Section unlisted_model_type() {
  return {kSource, R"({
    "spellings": {"hidden_size": "n_embd", "num_attention_heads": "n_head",
                  "num_hidden_layers": "n_layer", "max_position_embeddings": "n_positions",
                  "rope_theta": "rotary_emb_base", "partial_rotary_factor": "rotary_pct"},
    "defaults": {"qk_rope_head_dim": null, "rotary_dim": null},
    "rope": {"base_key": "rope_theta", "fraction_key": "partial_rotary_factor",
             "takes_rope_scaling": true},
    "rope_by_layer": {"full_attention": {},
                      "sliding_attention": {"base_key": "rope_local_base_freq",
                                            "takes_rope_scaling": false}},
    "partial": true,
    "reads_alpha": true
  })"};
}

}  // namespace ropewalk::detail
