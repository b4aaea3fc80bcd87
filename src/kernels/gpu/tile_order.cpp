#include "kernels/gpu/tile_order.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/unit.hpp"
#include "plan/types.hpp"

namespace ropewalk::detail {
namespace {

template <int Rank>
bool allows_token_packs(const StridedView<void, Rank>& view, std::int64_t size, int pack) {
  auto offsets = reinterpret_cast<std::intptr_t>(view.data);
  for (int axis = 0; axis < Rank; ++axis) offsets |= axis == Rank - 3 ? 0 : view.byte_strides[axis];
  return view.byte_strides[Rank - 3] == size && offsets % (size * pack) == 0;
}

void find_transposed_sides(const Plan& plan, const Tensor& tensor, int pack, Tiling& tiling) {
  const std::int64_t size = size_of(plan.type);
  const auto& pages = tensor.cache.first_chunk;
  const bool pages_allow_token_packs =
      allows_token_packs(pages, size, pack) && tensor.cache.chunks.x.value() >= tensor.head.width;
  const bool is_encoded = tensor.is_encoded();
  tiling.input_is_transposed = plan.gathers ? is_transposed(pages) : is_transposed(tensor.source);
  tiling.input_allows_token_packs = plan.gathers ? pages_allow_token_packs && !is_encoded
                                                 : allows_token_packs(tensor.source, size, pack);

  tiling.outputs_allow_token_packs = true;
  if (is_transposed(tensor.target)) {
    tiling.transposed_outputs |= kToTarget;
    tiling.outputs_allow_token_packs =
        allows_token_packs(tensor.target, size, pack) && (tensor.has_cache() || !is_encoded);
  }
  if (!plan.gathers && is_transposed(pages)) {
    tiling.transposed_outputs |= kToCache;
    tiling.outputs_allow_token_packs &= pages_allow_token_packs && !is_encoded;
  }
  const unsigned all = plan.gathers ? kToTarget : tensor.destinations();
  tiling.direct_outputs = all & ~tiling.transposed_outputs;
}

/// Each side is fastest with 128 bytes or more in a row: a transposed one wants many tokens, and
/// any other many units. A norm needs the whole head.
std::uint32_t columns_for(const Tensor& tensor, std::uint32_t units, std::uint32_t tokens) {
  const std::uint32_t whole_head = std::bit_ceil(units);
  if (tensor.norm.enabled) return whole_head;
  const auto is_along_channels = [](const auto& view) {
    return view.data != nullptr && !is_transposed(view);
  };
  const bool wants_tokens = is_transposed(tensor.source) || is_transposed(tensor.target);
  const bool wants_units = is_along_channels(tensor.source) || is_along_channels(tensor.target) ||
                           is_along_channels(tensor.cache.first_chunk);
  const std::uint32_t columns = !wants_tokens ? 16 : (wants_units || tokens < 1024 ? 4 : 2);
  return std::min(
      {std::max(columns, kTileThreads / std::bit_ceil(tokens)), whole_head, kMostUnitsInATile});
}

}  // namespace

Tiling tiling_of(const Plan& plan, const Tensor& tensor, int pack, std::uint32_t tokens,
                 const GpuSize& gpu) {
  Tiling tiling;
  find_transposed_sides(plan, tensor, pack, tiling);
  const std::uint32_t units = units_in(tensor.head, pack);
  const std::uint32_t columns = std::min(columns_for(tensor, units, tokens), kTileThreads / pack);
  tiling.column_bits = std::countr_zero(columns);
  tiling.tiles_in_a_head = Divisor(divide_up(units, columns));

  // Heads share their angles, but a short call needs all the threads that it can get.
  const double waves =
      tokens * channels_of_a_token(plan) / (2 * pack) / static_cast<double>(gpu.threads);
  const auto wanted = static_cast<std::uint32_t>(std::clamp<double>(4 * waves, 1, 16));
  const std::uint32_t groups = divide_up(tensor.heads, wanted);
  const std::uint32_t token_tiles = divide_up(tokens, kTileThreads / columns);
  tiling.heads = tensor.heads;
  tiling.heads_in_a_group = divide_up(tensor.heads, groups);
  tiling.faster = Divisor(tiling.input_is_transposed ? token_tiles : groups);
  tiling.teams = token_tiles * groups * tiling.tiles_in_a_head.value();
  return tiling;
}

}  // namespace ropewalk::detail
