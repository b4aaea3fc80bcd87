#include "kernels/gpu/tile_order.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>

#include "kernels/tensor_steps.hpp"

namespace ropewalk::detail {
int tune2(const char* name, int otherwise) {  // TUNING
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::atoi(text);
}

Tiling tiling_of(const Plan& plan, const Tensor& tensor, int pack, std::uint32_t tokens,
                 const GpuSize& gpu) {
  Tiling tiling;
  tiling.source_along_tokens =
      plan.gathers ? runs_along_tokens(tensor.cache) : runs_along_tokens(tensor.source);
  if (tensor.target.data != nullptr &&
      runs_along_tokens(tensor.target) != tiling.source_along_tokens) {
    tiling.crosswise |= kToTarget;
  }
  if (!plan.gathers && tensor.has_cache() &&
      runs_along_tokens(tensor.cache) != tiling.source_along_tokens) {
    tiling.crosswise |= kToCache;
  }

  // Without a reduction a head may span several tiles, and narrow ones leave fewer threads idle.
  const std::uint32_t units = units_in(tensor.head, pack);
  std::uint32_t tile_units = std::bit_ceil(units);
  if (!reduces(plan, tensor)) {
    tile_units = std::min<std::uint32_t>(tile_units, tune2("RW_TILE_UNITS", 8));
    while (tile_units > 2 && divide_up(units, tile_units) * tile_units > units * 1.2)
      tile_units /= 2;
  }
  tiling.unit_bits = std::countr_zero(tile_units);
  tiling.tiles_in_a_head = Divisor(divide_up(units, tile_units));

  // Heads share their angles, but a short call needs all the threads that it can get.
  const double waves =
      tokens * channels_of_a_token(plan) / (2 * pack) / static_cast<double>(gpu.threads);
  const auto wanted =
      static_cast<std::uint32_t>(std::clamp<double>(2 * waves, 1, tune2("RW_TILE_HEADS", 4)));
  const std::uint32_t groups = divide_up(tensor.heads, wanted);
  const std::uint32_t token_tiles = divide_up(tokens, kTileThreads / tile_units);
  tiling.heads = tensor.heads;
  tiling.heads_in_a_group = divide_up(tensor.heads, groups);
  tiling.faster = Divisor(tiling.source_along_tokens ? token_tiles : groups);
  tiling.teams = token_tiles * groups * tiling.tiles_in_a_head.value();
  return tiling;
}

}  // namespace ropewalk::detail
