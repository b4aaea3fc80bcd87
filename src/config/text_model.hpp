#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "config/section.hpp"

namespace ropewalk::detail {

/// The part of a config that describes the attention, with what is known of its type.
struct TextModel {
  std::string type_name;
  Section type;              ///< The facts of model_types.hpp.
  Section stated;            ///< What the config says.
  Section keys;              ///< The same, over the type's defaults.
  bool is_borrowed = false;  ///< The facts are those of another type, which the caller named.

  [[nodiscard]] bool is_listed() const { return type.has("pairing"); }

  /// Whether the type reads a key that not all types do.
  [[nodiscard]] bool reads(const std::string& key) const {
    return type.child("defaults").mentions(key);
  }

  /// MLA: each token has one latent vector and one rotated key.
  [[nodiscard]] bool is_latent() const {
    return reads("qk_rope_head_dim") && keys.has("qk_rope_head_dim") && !type.has("rotates_tail");
  }

  /// `key`, or the type's own name for it if the config uses that.
  [[nodiscard]] std::string spelling(const std::string& key) const;

  [[nodiscard]] std::optional<std::int64_t> count(const std::string& key) const {
    return keys.count(spelling(key));
  }
};

/// Descends through text_config, thinker_config and the like.
TextModel find_text_model(const Section& root, const std::optional<std::string>& like);

}  // namespace ropewalk::detail
