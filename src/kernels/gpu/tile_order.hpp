#pragma once

#include <cstdint>

#include "kernels/gpu/choice.hpp"

// The teams of the tile mapping. A tile is some neighbouring tokens by some units of a head, with
// one thread for each. A team takes the same tile of several heads, one after another.
namespace ropewalk::detail {

inline constexpr std::uint32_t kTileThreads = 256;
inline constexpr std::uint32_t kMostUnitsInATile = 32;

/// How one tensor is cut into tiles.
struct Tiling {
  std::uint32_t unit_bits = 0;  ///< A tile has 2^unit_bits units.
  Divisor tiles_in_a_head;
  Divisor faster;  ///< Of the tiles of tokens and the groups of heads, those along the source.
  std::uint32_t heads = 0;
  std::uint32_t heads_in_a_group = 0;
  std::uint32_t teams = 0;
  bool source_along_tokens = false;
  unsigned crosswise = 0;  ///< The Destinations that run the other way than the source.
};

Tiling tiling_of(const Plan& plan, const Tensor& tensor, int pack, std::uint32_t tokens,
                 const GpuSize& gpu);

}  // namespace ropewalk::detail
