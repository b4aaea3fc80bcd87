#pragma once

#include <cstdint>

#include "kernels/gpu/tile_order.hpp"

namespace ropewalk::detail {

/// The part of a tile that one thread holds: the unit in its cell, or two strips that start in it.
struct Cell {
  std::uint32_t row;
  std::uint32_t column;
  bool has_strips = false;
  std::uint32_t channel = 0;  ///< Which strips: this one of each of the unit's two packs.
};

/// A tile in scratch memory. One thread puts an element in, and another takes it out.
template <class T, int N>
class ScratchTile {
 public:
  using Packs = Two<Bits<T, N>>;

  ROPEWALK_FUNCTION void put(const Cell& cell, std::uint32_t column_bits, const Packs& packs) {
    Strip* block = strips_ + block_of(cell, column_bits);
    const auto both = bit_cast<Two<Strip>>(packs);
    if (cell.has_strips) {
      block[cell.channel] = both.first;
      block[kStrips + cell.channel] = both.second;
      return;
    }
    repeat<N>([&](int i) {
      block[i].at[cell.row % N] = both.first.at[i];
      block[kStrips + i].at[cell.row % N] = both.second.at[i];
    });
  }

  [[nodiscard]] ROPEWALK_FUNCTION Packs take(const Cell& cell, std::uint32_t column_bits) const {
    const Strip* block = strips_ + block_of(cell, column_bits);
    if (cell.has_strips)
      return bit_cast<Packs>(Two<Strip>{block[cell.channel], block[kStrips + cell.channel]});
    Two<Strip> both;
    repeat<N>([&](int i) {
      both.first.at[i] = block[i].at[cell.row % N];
      both.second.at[i] = block[kStrips + i].at[cell.row % N];
    });
    return bit_cast<Packs>(both);
  }

 private:
  struct alignas(N * sizeof(T)) Strip {
    Bits<T, 1> at[N];
  };

  /// A block is N rows of one column. Gaps between the blocks spread a warp over the banks.
  ROPEWALK_FUNCTION static std::uint32_t block_of(const Cell& cell, std::uint32_t column_bits) {
    return ((cell.row / N << column_bits) + cell.column) * (N + 1) + cell.row / N;
  }

  static constexpr std::uint32_t kStrips = kTileThreads / N * (N + 2);
  Strip strips_[2 * kStrips];
};

}  // namespace ropewalk::detail
