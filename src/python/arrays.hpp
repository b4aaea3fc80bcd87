#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>

#include "ropewalk/detail/array.hpp"

// Describes PyTorch tensors and NumPy arrays, without a copy and without linking to either.
namespace ropewalk::python {

struct ForeignArray {
  detail::Array array;
  int gpu = -1;
};

/// The description is valid while `object` lives. Throws TypeError for what cannot be described.
ForeignArray describe(const char* name, nanobind::handle object, bool is_written);

/// PyTorch's current stream on that GPU.
std::uintptr_t current_stream(int gpu);

}  // namespace ropewalk::python
