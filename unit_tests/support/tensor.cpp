#include "support/tensor.hpp"

#include <algorithm>
#include <cstring>

namespace ropewalk::test {
namespace {

std::vector<std::uint64_t> bits_in(const Tensor& tensor, const std::vector<std::uint8_t>& bytes) {
  std::vector<std::uint64_t> bits;
  for (const std::size_t place : tensor.places()) {
    std::memcpy(&bits.emplace_back(0), &bytes.at(place), size_of(tensor.kind));
  }
  return bits;
}

}  // namespace

Tensor Tensor::slice(int axis, std::int64_t first, std::int64_t count) const {
  Tensor part = *this;
  part.offset += first * strides[axis];
  part.shape[axis] = count;
  return part;
}

Tensor Tensor::at(int axis, std::int64_t index) const {
  Tensor part = slice(axis, index, 1);
  part.shape.erase(part.shape.begin() + axis);
  part.strides.erase(part.strides.begin() + axis);
  return part;
}

Tensor Tensor::as(Kind other) const {
  Tensor cast = *this;
  cast.kind = other;
  cast.offset /= size_of(other);
  cast.shape.back() /= size_of(other);
  for (std::size_t axis = 0; axis + 1 < shape.size(); ++axis) cast.strides[axis] /= size_of(other);
  return cast;
}

std::vector<std::size_t> Tensor::places() const {
  std::vector<std::size_t> places(1, offset * size_of(kind));
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t step = strides[axis] * size_of(kind);
    std::vector<std::size_t> finer;
    finer.reserve(places.size() * shape[axis]);
    for (const std::size_t place : places) {
      for (std::int64_t i = 0; i < shape[axis]; ++i) finer.push_back(place + i * step);
    }
    places.swap(finer);
  }
  return places;
}

std::vector<double> Tensor::values() const {
  std::vector<double> values;
  for (const std::uint64_t bits : bits_in(*this, buffer->before))
    values.push_back(decode(kind, bits));
  return values;
}

std::vector<std::uint64_t> Tensor::bits() const { return bits_in(*this, buffer->before); }

std::vector<std::uint64_t> Tensor::results() const { return bits_in(*this, buffer->after); }

void Tensor::assign(const std::vector<double>& values) const {
  std::size_t next = 0;
  for (const std::size_t place : places()) {
    const std::uint64_t bits = encode(kind, values.at(next++));
    std::memcpy(&buffer->before.at(place), &bits, size_of(kind));
  }
}

void Tensor::allow_changes() const {
  for (const std::size_t place : places()) {
    std::fill_n(buffer->may_change.begin() + static_cast<std::ptrdiff_t>(place), size_of(kind),
                true);
  }
}

}  // namespace ropewalk::test
