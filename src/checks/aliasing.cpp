#include "checks/aliasing.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>

#include "checks/arrays.hpp"

namespace ropewalk::detail {
namespace {

/// The values of stride[0] * x0 + stride[1] * x1 + ..., each x from 0 to its own limit.
class Sums {
 public:
  void add_axes_of(const Array& array) {
    for (int axis = 0; axis < array.rank; ++axis) {
      add(std::abs(byte_stride(array, axis)), array.extent[axis] - 1);
    }
  }

  /// Keeps the terms in order of falling stride, and merges equal strides.
  void add(std::int64_t stride, std::int64_t limit) {
    if (stride == 0 || limit == 0) return;
    largest_ += stride * limit;
    int at = 0;
    while (at < count_ && terms_[at].stride > stride) ++at;
    if (at < count_ && terms_[at].stride == stride) {
      terms_[at].limit += limit;
      return;
    }
    for (int i = count_++; i > at; --i) terms_[i] = terms_[i - 1];
    terms_[at] = {stride, limit};
  }

  bool can_be(std::int64_t target) { return search(0, target, largest_); }

 private:
  /// Where strides nest, as nearly all do, each term has at most two values worth trying.
  bool search(int at, std::int64_t target, std::int64_t largest) {  // NOLINT(misc-no-recursion)
    if (at == count_) return target == 0;
    const auto [stride, limit] = terms_[at];
    const std::int64_t rest = largest - stride * limit;
    for (std::int64_t x = std::min(limit, target / stride); x >= 0; --x) {
      if (target - x * stride > rest) return false;
      if (--patience_ < 0 || search(at + 1, target - x * stride, rest)) return true;
    }
    return false;
  }

  struct Term {
    std::int64_t stride;
    std::int64_t limit;
  };

  std::array<Term, 2 * kMaxRank + 1> terms_;
  int count_ = 0;
  std::int64_t largest_ = 0;
  int patience_ = 1 << 24;
};

/// Whether each axis steps over all the axes with smaller strides.
bool is_nested(const Array& array) {
  for (int axis = 0; axis < array.rank; ++axis) {
    if (array.extent[axis] == 1) continue;
    const std::int64_t stride = std::abs(array.stride[axis]);
    std::int64_t inside = 0;
    for (int other = 0; other < array.rank; ++other) {
      const std::int64_t step = std::abs(array.stride[other]);
      if (other != axis && step <= stride) inside += step * (array.extent[other] - 1);
    }
    if (inside >= stride) return false;
  }
  return true;
}

/// The usual case, found quickly: two slices that lie side by side within each step of a shared
/// axis.
bool are_side_by_side(Footprint a, Footprint b) {
  if (!a.is_row_major || !b.is_row_major || a.array->rank != b.array->rank) return false;
  for (int axis = 0; axis < a.array->rank; ++axis) {
    const std::int64_t stride = byte_stride(*a.array, axis);
    if (stride != byte_stride(*b.array, axis)) return false;
    if (stride == 0) continue;
    a.last -= stride * (a.array->extent[axis] - 1);
    b.last -= stride * (b.array->extent[axis] - 1);
    if (std::max(a.last, b.last) - std::min(a.first, b.first) >= stride) return false;
    if (a.last < b.first || b.last < a.first) return true;
  }
  return false;
}

}  // namespace

bool share_a_byte(const Footprint& a, const Footprint& b) {
  if (a.last < b.first || b.last < a.first || are_side_by_side(a, b)) return false;
  // Steps up from a's first byte and steps down from b's last must add up to their distance.
  Sums sums;
  sums.add_axes_of(*a.array);
  sums.add_axes_of(*b.array);
  sums.add(1, size_of(a.array->type) + size_of(b.array->type) - 2);
  return sums.can_be(b.last - a.first);
}

bool aliases_itself(const Array& array) {
  if (is_nested(array)) return false;
  // Two such elements first differ along some axis; move the lower one to index 0 there.
  Array rest = array;
  for (int axis = 0; axis < array.rank; ++axis) {
    if (array.extent[axis] == 1) continue;
    const Array later = slice(rest, axis, 1, array.extent[axis] - 1);
    rest = slice(rest, axis, 0, 1);
    if (share_a_byte(footprint_of(rest), footprint_of(later))) return true;
  }
  return false;
}

}  // namespace ropewalk::detail
