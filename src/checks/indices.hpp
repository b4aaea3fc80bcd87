#pragma once

#include <cstdint>

#include "checks/checker.hpp"
#include "plan/plan.hpp"
#include "ropewalk/options.hpp"

// The parts of a plan that all its tensors share. `first` is the call's first operand, which sets
// the number of tokens and the activation type.
namespace ropewalk::detail {

/// The result steps along the argument's last axis.
Indices<> use_indices(Checker& check, Argument argument, int rank, const char* shape);

void plan_rotation(Checker& check, Argument first, const AngleSource& angles,
                   const RopeOptions& options, Rotation& rotation);

/// The keys and the values must have the same pages.
void require_pages(const Checker& check, const CacheLayout& cache);

void plan_addressing(Checker& check, Argument first, const CacheLayout& cache,
                     const SlotSource& slots, Addressing& addressing);

}  // namespace ropewalk::detail
