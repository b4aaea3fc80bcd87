#include "support/arena.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ropewalk::test {

Tensor Arena::add(const std::string& name, Kind kind, const Shape& shape) {
  Layout layout = scenario_.layout;
  if (layout == Layout::mixed) layout = static_cast<Layout>(random_.between(0, 4));
  return lay_out(name, kind, shape, layout,
                 scenario_.odd_one_out - 2 * static_cast<int>(buffers_.size()));
}

Tensor Arena::add_dense(const std::string& name, Kind kind, const Shape& shape) {
  return lay_out(name, kind, shape, Layout::right, -1);
}

Tensor Arena::add_indices(const std::string& name, const Shape& shape, std::vector<double> values) {
  if (scenario_.defect == Defect::garbage_indices) {
    for (double& value : values) {
      if (!random_.one_in(3)) continue;
      value =
          random_.pick({-1.0, 0.0, 1.0, 5.0, 40.0, 0x1p31 - 1, -0x1p31, 0x1p32, -0x1p63, 0x1.fp62});
    }
  }
  const auto fit = [&](double lowest, double limit) {
    return std::all_of(values.begin(), values.end(),
                       [&](double value) { return value >= lowest && value < limit; });
  };
  const bool is_narrow = random_.one_in(2);
  Kind kind = is_narrow && fit(-0x1p31, 0x1p31) ? Kind::int32 : Kind::int64;
  if (random_.one_in(4) && fit(0, 0x1p63)) {
    kind = is_narrow && fit(0, 0x1p32) ? Kind::uint32 : Kind::uint64;
  }
  Tensor indices = add(name, kind, shape);
  indices.assign(values);
  return indices;
}

Tensor Arena::lay_out(const std::string& name, Kind kind, const Shape& shape, Layout layout,
                      int oddity) {
  const auto rank = static_cast<std::int64_t>(shape.size());
  std::vector<std::int64_t> fastest_first(shape.size());
  std::iota(fastest_first.rbegin(), fastest_first.rend(), 0);
  if (layout == Layout::left) std::reverse(fastest_first.begin(), fastest_first.end());
  if (layout == Layout::permuted) fastest_first = random_.permutation(rank);

  Tensor tensor{nullptr, kind, oddity == 0 ? 17 : 16, shape, Shape(shape.size())};
  if (layout == Layout::misaligned) tensor.offset += random_.between(1, 15);
  std::int64_t stride = layout == Layout::permuted ? random_.between(1, 2) : 1;
  std::int64_t last = tensor.offset;
  for (const std::int64_t axis : fastest_first) {
    tensor.strides[axis] = stride;
    last += stride * std::max<std::int64_t>(shape[axis] - 1, 0);
    stride = stride * std::max<std::int64_t>(shape[axis], 1) + (oddity == 1 ? 1 : 0);
    if (layout == Layout::padded) stride += 16 * random_.between(0, 1);
    if (layout == Layout::misaligned) stride += random_.between(0, 4);
  }
  // A sanitizer sees any access past the end; without one, padded layouts keep a margin there.
  const std::size_t bytes = (last + 1 + (layout == Layout::padded ? 32 : 0)) * size_of(kind);
  tensor.buffer = std::make_shared<Buffer>(Buffer{name, std::vector<std::uint8_t>(bytes, 0x5a)});
  tensor.buffer->may_change.resize(bytes);
  buffers_.push_back(tensor.buffer);
  return tensor;
}

}  // namespace ropewalk::test
