#pragma once

#include <cstdint>

#include "plan/checker.hpp"
#include "plan/plan.hpp"
#include "ropewalk/options.hpp"

// The parts of a plan that all its streams share. `first` is the call's first operand, which sets
// the number of tokens and the activation type.
namespace ropewalk::detail {

void plan_rotation(Checker& check, Argument first, const AngleSource& angles,
                   const RopeOptions& options, Rotation& rotation);

void plan_addressing(Checker& check, Argument first, const CacheLayout& cache,
                     const SlotSource& slots, Addressing& addressing);

}  // namespace ropewalk::detail
