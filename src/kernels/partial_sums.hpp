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

  ROPEWALK_FUNCTION void set(std::int64_t row, std::uint32_t head, const Unit& unit,
                             const Two<Pack<E, N>>& sums) const {
    if (data_ == nullptr) return;
    store(of_head(row, head) + unit.second, sums.second);
    store(of_head(row, head) + unit.first, sums.first);
  }

  /// Replaces a unit's sums by change(sums).
  template <class Change>
  ROPEWALK_FUNCTION void update(std::int64_t row, std::uint32_t head, const Unit& unit,
                                const Change& change) const {
    if (data_ == nullptr) return;
    const E* const own = of_head(row, head);
    set(row, head, unit, change({load(own + unit.first), load(own + unit.second)}));
  }

 private:
  static constexpr int kPiece = ROPEWALK_ON_GPU && N * sizeof(E) > 16 ? 16 / sizeof(E) : N;
  using Pieces = Elements<Bits<E, kPiece>, N / kPiece>;

  [[nodiscard]] ROPEWALK_FUNCTION E* of_head(std::int64_t row, std::uint32_t head) const {
    return data_ + (row * heads_ + head) * width_;
  }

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
