#pragma once

#include "checks/checker.hpp"
#include "plan/plan.hpp"
#include "ropewalk/options.hpp"

namespace ropewalk::detail {

/// `first` is the call's first operand, which sets the number of tokens and the activation type.
void plan_rotation(Checker& check, Argument first, const AngleSource& angles,
                   const RopeOptions& options, Rotation& rotation);

}  // namespace ropewalk::detail
