#pragma once

#include <cstddef>
#include <vector>

#include "ropewalk/detail/arguments.hpp"

namespace ropewalk::detail {

/// A copy of bytes that the instance can reach, made when its earlier work has finished.
std::vector<char> download(const Instance& on, const char* bytes, std::size_t count);

}  // namespace ropewalk::detail
