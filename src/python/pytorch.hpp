#pragma once

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

#include <cstdint>
#include <span>

#include "ropewalk/detail/array.hpp"

// All that the binding asks of PyTorch, to which it does not link.
namespace ropewalk::python::pytorch {

bool is_tensor(nanobind::handle object);
bool is_grad_enabled();
bool requires_grad(nanobind::handle tensor);

/// Refuses a tensor whose values are not those in its memory, which DLPack does not tell.
void require_plain_values(const char* name, nanobind::handle tensor);

DLTensor describe(const char* name, nanobind::handle tensor);

/// Refuses a tensor whose storage does not hold `array`, its description.
void require_memory(const char* name, nanobind::handle tensor, const detail::Array& array);

/// Lets autograd notice that these tensors were written.
void advance_versions(std::span<const nanobind::handle> tensors);

/// The default stream if PyTorch is not installed.
std::uintptr_t current_stream(int gpu);

}  // namespace ropewalk::python::pytorch
