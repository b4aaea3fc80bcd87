#pragma once

#include "config/layers.hpp"
#include "ropewalk/model_config.hpp"

namespace ropewalk::detail {

RopeConfig rotation_of(const TextModel& model, const Layer& layer, const ConfigOptions& options);

}  // namespace ropewalk::detail
