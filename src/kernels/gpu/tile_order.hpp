#pragma once

#include <cstdint>

#include "kernels/gpu/gpu_size.hpp"

// The teams of the tile mapping. A tile has a row for each of some neighbouring tokens, a column
// for each of some units of a head, and a thread for each cell. A team takes the same tile of
// several heads, one after another. A token pack is one channel of as many tokens as a pack has
// elements.
namespace ropewalk::detail {

inline constexpr std::uint32_t kTileThreadBits = 8;
inline constexpr std::uint32_t kTileThreads = 1U << kTileThreadBits;
inline constexpr std::uint32_t kMostUnitsInATile = 32;

/// How one tensor is cut into tiles.
struct Tiling {
  std::uint32_t column_bits = 0;  ///< A tile has 2^column_bits columns.
  Divisor tiles_in_a_head;
  Divisor faster;  ///< Of the tiles of tokens and the groups of heads, those along the input.
  std::uint32_t heads = 0;
  std::uint32_t heads_in_a_group = 0;
  std::uint32_t teams = 0;
  unsigned transposed_outputs = 0;  ///< The Destinations whose elements run along the tokens.
  unsigned direct_outputs = 0;      ///< The others.
  bool input_is_transposed = false;
  bool input_allows_token_packs = false;  ///< They are aligned, so one access can move each.
  bool outputs_allow_token_packs = false;
};

Tiling tiling_of(const Plan& plan, const Tensor& tensor, int pack, std::uint32_t tokens,
                 const GpuSize& gpu);

}  // namespace ropewalk::detail
