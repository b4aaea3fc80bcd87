#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>
#include <optional>

#include "ropewalk/detail/array.hpp"

// Describes PyTorch tensors and NumPy arrays, without a copy and without linking to either.
namespace ropewalk::python {

enum class Use { read, written };

/// Describes the arrays of one call, which must all be on one device.
class ArrayReader {
 public:
  /// The description is valid while `object` lives. Throws TypeError for what cannot be described.
  detail::Array describe(const char* name, nanobind::handle object, Use use);

  /// Where the arrays are; negative for the CPU.
  [[nodiscard]] int gpu() const { return gpu_; }

 private:
  void require_usable(const char* name, nanobind::handle tensor);
  detail::Array from_tensor(const char* name, nanobind::handle tensor, Use use);
  detail::Array from_any_array(const char* name, nanobind::handle object, Use use);
  detail::Array from_dlpack(const char* name, nanobind::handle object,
                            const nanobind::dlpack::dltensor& tensor);
  void require_same_device(const char* name, int gpu);

  const char* first_name_ = nullptr;
  int gpu_ = -1;
  std::optional<bool> is_grad_enabled_;
};

/// PyTorch's current stream on that GPU.
std::uintptr_t current_stream(int gpu);

}  // namespace ropewalk::python
