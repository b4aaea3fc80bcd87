#pragma once

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

#include <array>
#include <cstddef>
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

  /// Tells PyTorch of the tensors that were described as written.
  void report_writes() const;

  /// Where the arrays are; negative for the CPU.
  [[nodiscard]] int gpu() const { return gpu_; }

 private:
  void require_no_gradient(const char* name, nanobind::handle tensor);
  detail::Array from_tensor(const char* name, nanobind::handle tensor, Use use);
  detail::Array from_any_array(const char* name, nanobind::handle object, Use use);
  detail::Array from_dlpack(const char* name, nanobind::handle object, const DLTensor& tensor);
  void require_same_device(const char* name, int gpu);

  const char* first_name_ = nullptr;
  int gpu_ = -1;
  std::optional<bool> is_grad_enabled_;
  std::array<nanobind::handle, 7> written_;  ///< The most are those of a backward pass.
  std::size_t written_count_ = 0;
};

}  // namespace ropewalk::python
