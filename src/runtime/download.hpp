#pragma once

#include <vector>

#include "ropewalk/detail/arguments.hpp"

namespace ropewalk::detail {

/// Points `array`, of rank 1 or 2, at a dense copy on the host, which lives as long as the result.
/// It waits for the instance's earlier work. An array on the host stays where it is.
std::vector<char> download(const Instance& on, Array& array);

}  // namespace ropewalk::detail
