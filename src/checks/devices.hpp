#pragma once

#include "ropewalk/detail/arguments.hpp"

namespace ropewalk::detail {

/// Whether a pointer is in the memory of another GPU than the instance's.
bool is_on_another_device(const Instance& on, const void* pointer);

}  // namespace ropewalk::detail
