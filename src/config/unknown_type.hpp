#pragma once

#include <string>

#include "config/text_model.hpp"
#include "ropewalk/model_config.hpp"

namespace ropewalk::detail {

[[noreturn]] void refuse_unknown_type(const TextModel& model, const std::string& what_is_unknown);

/// Refuses a config of an unknown type that leaves part of the rotation to the model's code.
void require_all_stated(const TextModel& model, const Section& block, const RopeConfig& config);

}  // namespace ropewalk::detail
