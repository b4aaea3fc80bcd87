#pragma once

#include "config/text_model.hpp"
#include "ropewalk/model_config.hpp"

// A key that speaks of the rotation and is not read would make the result silently wrong.
namespace ropewalk::detail {

/// Refuses each such key of the model, unless its type ignores it or it repeats what `config` says.
/// `pairing` is the model's own, which an option may have replaced in `config`.
void refuse_unread_keys(const TextModel& model, const RopeConfig& config, Pairing pairing);

/// For a section in which no such key is read.
void refuse_rotation_keys(const Section& section);

}  // namespace ropewalk::detail
