#pragma once

#include "config/text_model.hpp"
#include "ropewalk/model_config.hpp"

namespace ropewalk::detail {

/// Fills in the numbers of heads and layers that are certain. It refuses nothing, since the
/// rotation does not depend on them.
void read_counts(const TextModel& model, RopeConfig& config);

}  // namespace ropewalk::detail
