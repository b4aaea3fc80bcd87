#pragma once

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

#include <array>
#include <cstddef>
#include <optional>
#include <vector>

#include "python/runtime.hpp"
#include "ropewalk/detail/array.hpp"

// Describes PyTorch's, NumPy's and other libraries' arrays, without a copy or linking to any.
namespace ropewalk::python {

enum class Use { read, written };

/// Describes the arrays of one call, which must all be on one device.
class ArrayReader {
 public:
  /// The description is valid while `object` lives. Throws TypeError for what cannot be described.
  detail::Array describe(const char* name, nanobind::handle object, Use use);

  /// Tells PyTorch of the tensors that were described as written.
  void report_writes() const;

  /// Where the arrays are. The stream is PyTorch's if any is a tensor, or else the first array's.
  [[nodiscard]] Place place() const;

 private:
  void require_no_gradient(const char* name, nanobind::handle tensor);
  detail::Array from_tensor(const char* name, nanobind::handle tensor, Use use);
  detail::Array from_any_array(const char* name, nanobind::handle object, Use use);
  detail::Array from_gpu_array(const char* name, nanobind::handle object, nanobind::handle exported,
                               Use use);
  detail::Array from_dlpack(const char* name, nanobind::handle object, const DLTensor& tensor);
  void require_same_device(const char* name, int gpu);

  const char* first_name_ = nullptr;
  int gpu_ = -1;
  bool has_tensors_ = false;
  std::vector<std::uintptr_t> streams_;  ///< Of the GPU's arrays that are not tensors.
  bool has_unknown_stream_ = false;
  std::optional<bool> is_grad_enabled_;
  std::array<nanobind::handle, 7> written_;  ///< The most are those of a backward pass.
  std::size_t written_count_ = 0;
};

}  // namespace ropewalk::python
