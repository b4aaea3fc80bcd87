#pragma once

#include "config/text_model.hpp"
#include "ropewalk/model_config.hpp"

namespace ropewalk::detail {

/// Whether the type is a vision tower that rotates by a patch's row and column.
bool is_axial(const TextModel& model);
int grid_axes(const TextModel& model);

/// For M-RoPE and grids: sets the axis map, and moves the frequencies to where the model has them.
void arrange_axes(const TextModel& model, const Section& block, RopeConfig& config);

}  // namespace ropewalk::detail
