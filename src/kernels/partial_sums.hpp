#pragma once

#include <cstdint>

#include "kernels/unit.hpp"
#include "plan/backward.hpp"

namespace ropewalk::detail {

/// One gradient's partial sums, of [rows, heads, width].
template <class E, int N>
class PartialSums {
 public:
  PartialSums() = default;

  ROPEWALK_FUNCTION PartialSums(const WeightGradient& gradient, const Tensor& tensor)
      : data_(static_cast<E*>(gradient.partial_sums)),
        heads_(tensor.heads),
        width_(tensor.head.width) {}

  /// Replaces a unit's sums by change(sums), or at first by change(0).
  template <class Change>
  ROPEWALK_FUNCTION void update(std::int64_t row, std::uint32_t head, const Unit& unit,
                                bool is_first, const Change& change) const {
    if (data_ == nullptr) return;
    E* const own = data_ + (row * heads_ + head) * width_;
    Two<Pack<E, N>> sums{};
    if (!is_first) sums = {load(own + unit.first), load(own + unit.second)};
    sums = change(sums);
    store(own + unit.second, sums.second);
    store(own + unit.first, sums.first);
  }

 private:
  static constexpr int kPiece = ROPEWALK_ON_GPU && N * sizeof(E) > 16 ? 16 / sizeof(E) : N;
  using Pieces = Elements<Bits<E, kPiece>, N / kPiece>;

  ROPEWALK_FUNCTION static Pack<E, N> load(const E* from) {
    Pieces pieces;
    repeat<N / kPiece>(
        [&](int i) { pieces.at[i] = arch::load<Bits<E, kPiece>>(from + i * kPiece, false); });
    return bit_cast<Pack<E, N>>(pieces);
  }

  ROPEWALK_FUNCTION static void store(E* to, const Pack<E, N>& sums) {
    const auto pieces = bit_cast<Pieces>(sums);
    repeat<N / kPiece>([&](int i) { arch::store(to + i * kPiece, pieces.at[i], false); });
  }

  E* data_;
  std::uint32_t heads_;
  std::uint32_t width_;
};

}  // namespace ropewalk::detail
