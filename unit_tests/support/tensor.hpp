#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "support/numbers.hpp"

namespace ropewalk::test {

using Shape = std::vector<std::int64_t>;

/// One allocation, as it was before a call and as it is afterwards.
struct Buffer {
  std::string name;
  std::vector<std::uint8_t> before;
  std::vector<std::uint8_t> after{};
  std::vector<bool> may_change{};
  std::shared_ptr<void> memory{};  ///< In the execution space.
};

/// A strided part of a Buffer. Offset and strides are in elements.
struct Tensor {
  std::shared_ptr<Buffer> buffer;
  Kind kind = Kind::byte;
  std::int64_t offset = 0;
  Shape shape;
  Shape strides;

  explicit operator bool() const { return buffer != nullptr; }

  [[nodiscard]] Tensor slice(int axis, std::int64_t first, std::int64_t count) const;

  /// Drops an axis.
  [[nodiscard]] Tensor at(int axis, std::int64_t index) const;

  /// Contiguous bytes along the last axis, seen as `other`.
  [[nodiscard]] Tensor as(Kind other) const;

  /// The first byte of each element, in row-major order.
  [[nodiscard]] std::vector<std::size_t> places() const;

  [[nodiscard]] std::vector<double> values() const;
  [[nodiscard]] std::vector<std::uint64_t> bits() const;
  [[nodiscard]] std::vector<std::uint64_t> results() const;
  void assign(const std::vector<double>& values) const;
  void allow_changes() const;
};

}  // namespace ropewalk::test
