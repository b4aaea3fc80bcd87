#pragma once

#include <string>

#include "plan/backward.hpp"
#include "plan/page_copy.hpp"
#include "plan/plan.hpp"
#include "ropewalk/detail/arguments.hpp"

namespace ropewalk::detail {

/// Enqueues a plan as one labelled parallel_for.
void launch(const Instance& on, const std::string& label, Plan& plan);
void launch(const Instance& on, const std::string& label, PageCopy& copy);

/// A second one adds up the weights' gradients.
void launch(const Instance& on, const std::string& label, Backward& backward);

}  // namespace ropewalk::detail
