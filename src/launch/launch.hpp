#pragma once

#include <string>

#include "plan/plan.hpp"
#include "ropewalk/detail/arguments.hpp"

namespace ropewalk::detail {

/// Enqueues a plan as one labelled parallel_for.
void launch(const Instance& on, const std::string& label, Plan& plan);

/// Whether a pointer is in the memory of another GPU than the instance's.
bool is_on_another_device(const Instance& on, const void* pointer);

}  // namespace ropewalk::detail
