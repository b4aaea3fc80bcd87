#pragma once

#include <cstdint>

#include "kernels/gpu/tile_order.hpp"

namespace ropewalk::detail {

/// The part of a tile that one thread holds: the unit in its cell, or two token packs that start in
/// it.
struct Cell {
  std::uint32_t row;
  std::uint32_t column;
  bool has_token_packs = false;
  std::uint32_t channel = 0;  ///< Which token packs: this one of each of the unit's two packs.
};

struct TileLayout {
  std::uint32_t column_bits;
  bool is_in_token_packs;  ///< Or else in units, if no thread can have token packs.
};

/// A tile in scratch memory. One thread puts an element in, and another takes it out.
template <class T, int N>
class ScratchTile {
 public:
  using Packs = Two<Bits<T, N>>;

  ROPEWALK_FUNCTION void put(const Cell& cell, const TileLayout& layout, const Packs& packs) {
    const auto both = bit_cast<Two<TokenPack>>(packs);
    if (!layout.is_in_token_packs) {
      packs_[unit_of(cell, layout)] = both.first;
      packs_[kTokenPacks + unit_of(cell, layout)] = both.second;
      return;
    }
    TokenPack* block = packs_ + block_of(cell, layout.column_bits);
    if (cell.has_token_packs) {
      block[cell.channel] = both.first;
      block[kTokenPacks + cell.channel] = both.second;
      return;
    }
    repeat<N>([&](int i) {
      block[i].at[cell.row % N] = both.first.at[i];
      block[kTokenPacks + i].at[cell.row % N] = both.second.at[i];
    });
  }

  [[nodiscard]] ROPEWALK_FUNCTION Packs take(const Cell& cell, const TileLayout& layout) const {
    if (!layout.is_in_token_packs) {
      return bit_cast<Packs>(Two<TokenPack>{packs_[unit_of(cell, layout)],
                                            packs_[kTokenPacks + unit_of(cell, layout)]});
    }
    const TokenPack* block = packs_ + block_of(cell, layout.column_bits);
    if (cell.has_token_packs)
      return bit_cast<Packs>(
          Two<TokenPack>{block[cell.channel], block[kTokenPacks + cell.channel]});
    Two<TokenPack> both{};
    repeat<N>([&](int i) {
      both.first.at[i] = block[i].at[cell.row % N];
      both.second.at[i] = block[kTokenPacks + i].at[cell.row % N];
    });
    return bit_cast<Packs>(both);
  }

 private:
  struct alignas(N * sizeof(T)) TokenPack {
    Bits<T, 1> at[N];
  };

  /// A block is N rows of one column. Gaps between the blocks spread a warp over the banks.
  ROPEWALK_FUNCTION static std::uint32_t block_of(const Cell& cell, std::uint32_t column_bits) {
    return ((cell.row / N << column_bits) + cell.column) * (N + 1) + cell.row / N;
  }

  /// So does a gap after every eight units.
  ROPEWALK_FUNCTION static std::uint32_t unit_of(const Cell& cell, const TileLayout& layout) {
    const std::uint32_t number = (cell.row << layout.column_bits) + cell.column;
    return number + (number >> larger(layout.column_bits, 3));
  }

  static constexpr std::uint32_t kTokenPacks = kTileThreads / N * (N + 2);
  TokenPack packs_[2 * kTokenPacks];
};

}  // namespace ropewalk::detail
