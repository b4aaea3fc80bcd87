#include "kernels/gpu/choice.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "kernels/gpu/tile_order.hpp"
#include "kernels/unit.hpp"
#include "plan/packs.hpp"
#include "plan/types.hpp"

// The thresholds here were measured on an H200.
namespace ropewalk::detail {
namespace {

int tune(const char* name, int otherwise) {  // TUNING
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::atoi(text);
}

// This keeps the threads of a few tokens below 2^31.
constexpr double kMostChannelsOfAToken = 1 << 24;

template <class Test>
bool any_tensor(const Plan& plan, const Test& test) {
  return std::ranges::any_of(tensors_of(plan), test);
}

/// How many times the call would fill the GPU if a thread took one unit.
double waves_of(const Plan& plan, int pack, const GpuSize& gpu) {
  const bool normalises = any_tensor(plan, [&](const Tensor& t) { return reduces(plan, t); });
  const double that_registers_allow =
      normalises ? 0.4375 : (plan.addressing.enabled ? 0.5625 : (plan.rotation.enabled ? 0.75 : 1));
  return static_cast<double>(plan.tokens) * channels_of_a_token(plan) / (2 * pack) /
         (static_cast<double>(gpu.threads) * that_registers_allow);
}

bool wants_tiles(const Plan& plan, int pack, const GpuSize& gpu) {
  if (any_tensor(plan, [](const Tensor& t) { return t.encoding.scale_per_slot; })) return false;
  if (any_tensor(plan, [](const Tensor& tensor) {
        return runs_along_tokens(tensor.source) || runs_along_tokens(tensor.target);
      })) {
    return true;
  }
  // Only a prefill's tokens are neighbours in a page.
  const Addressing& addressing = plan.addressing;
  const bool decodes = addressing.by_block_table && addressing.ragged.cu_seqlens.data == nullptr;
  return !decodes && waves_of(plan, pack, gpu) > tune("RW_TILE_WAVES", 25) * 0.01 &&
         any_tensor(plan, [](const Tensor& tensor) { return runs_along_tokens(tensor.cache); });
}

/// A reduction needs the whole head in the registers of `lanes` threads, in packs of two or more.
bool heads_fit(const Plan& plan, int pack, std::uint32_t lanes) {
  return !any_tensor(plan, [&](const Tensor& tensor) {
    return reduces(plan, tensor) && (pack == 1 || units_in(tensor.head, pack) > lanes);
  });
}

AngleAxis angles_needed(const Plan& plan, int pack) {
  const Rotation& rotation = plan.rotation;
  if (!rotation.enabled) return AngleAxis::none;
  const bool has_plain_positions = rotation.axes == 1 && rotation.adapters.data == nullptr &&
                                   rotation.ragged.cu_seqlens.data == nullptr &&
                                   rotation.positions.byte_stride <= UINT16_MAX;
  const bool has_plain_table =
      rotation.table_is_packable && rotation.cos.byte_strides[0] == rotation.sin.byte_strides[0];
  if (!has_plain_positions || !has_plain_table || rotation.inverse ||
      any_tensor(plan, [&](const Tensor& tensor) { return !is_plain(tensor.head, pack); })) {
    return AngleAxis::any;
  }
  if (rotation.steps != nullptr) return AngleAxis::computed;
  return rotation.table_is_float32 ? AngleAxis::float_table : AngleAxis::native_table;
}

CacheAxis cache_needed(const Plan& plan) {
  if (!plan.addressing.enabled) return CacheAxis::none;
  const bool scatters = any_tensor(plan, [&](const Tensor& tensor) {
    return tensor.has_cache() && !has_contiguous_cache(plan, tensor);
  });
  return scatters || plan.addressing.by_block_table ? CacheAxis::any : CacheAxis::simple;
}

bool has_sparse_rows(const Plan& plan) {
  const Tensor& first = plan.tensors[0];
  const std::int64_t bytes = first.head.width * size_of(plan.type);
  return bytes <= 64 && first.source.byte_strides[1] >= 2 * bytes;
}

Grain choose_grain(const Plan& plan, const KernelChoice& choice, double waves) {
  if (waves <= 1 || !any_tensor(plan, [](const Tensor& tensor) { return tensor.heads > 1; })) {
    return Grain::one_head;
  }
  const bool is_light = choice.steps == StepAxis::plain && choice.angles != AngleAxis::any &&
                        choice.pack_bytes == kWidestPackBytes;
  if (waves <= 1.5 || !is_light || choice.cache != CacheAxis::none) return Grain::several_heads;
  if (has_sparse_rows(plan)) return Grain::small_blocks;
  const bool all_rotate = !any_tensor(plan, [](const Tensor& t) { return t.head.rotary_dim == 0; });
  return all_rotate ? Grain::one_head : Grain::several_heads;
}

/// Activations pass through once, and should not push the table out of the cache. But a part of a
/// line had better wait there for the rest.
void choose_evictions(Plan& plan, const KernelChoice& choice, double waves) {
  const bool scatters =
      any_tensor(plan, [](const Tensor& t) { return runs_along_tokens(t.cache); });
  const bool concatenates = any_tensor(plan, [&](const Tensor& tensor) {
    return !tensor.has_cache() && tensor.head.rotary_dim == 0 && !tensor.norm.enabled;
  });
  const bool keep =
      choice.grain == Grain::small_blocks || scatters || (concatenates && waves > 1.5);
  const int mask = tune("RW_EVICT", keep ? 0 : 7);
  for (Tensor& tensor : tensors_of(plan))
    tensor.evict_first = {(mask & 1) != 0, (mask & 2) != 0, (mask & 4) != 0};
}

}  // namespace

bool runs_along_tokens(const StridedView<void, 3>& rows) {
  const auto& strides = rows.byte_strides;
  return strides[0] > 0 && strides[0] < strides[2];
}

bool runs_along_tokens(const PagedView<void>& cache) {
  const auto& strides = cache.first_chunk.byte_strides;
  return strides[1] > 0 && strides[1] < std::max(strides[3], cache.chunks.byte_stride);
}

KernelChoice choose_kernel(Plan& plan, const GpuSize& gpu) {
  const int size = static_cast<int>(size_of(plan.type));
  const int widest = std::min(widest_pack(plan, Alignment::required), kWidestPackBytes / size);
  KernelChoice choice{};
  const auto pack_for = [&](Mapping mapping, int pack) {
    choice.mapping = mapping;
    choice.pack_bytes = compiled_pack_bytes(size, mapping, pack * size);
    return choice.pack_bytes / size;
  };
  const bool is_small =
      fits_32_bits(plan) && channels_of_a_token(plan) <= kMostChannelsOfAToken &&
      !any_tensor(plan, [](const Tensor& t) { return (t.heads | t.head.width) > UINT16_MAX; });
  const auto use_tiles = [&] {
    return wants_tiles(plan, widest, gpu) &&
           heads_fit(plan, pack_for(Mapping::tiles, widest), kMostUnitsInATile);
  };
  const auto use_channels = [&] {
    const int pack = pack_for(Mapping::channels, has_contiguous_rows(plan) ? widest : 1);
    return heads_fit(plan, pack, gpu.warp);
  };
  if (!is_small || !(use_tiles() || use_channels())) pack_for(Mapping::loops, widest);

  const int pack = choice.pack_bytes / size;
  plan.rotation.table_is_packable = table_is_packable(plan, pack, Alignment::required);
  choice.angles = angles_needed(plan, pack);
  choice.cache = cache_needed(plan);
  for (const Tensor& tensor : tensors_of(plan)) {
    choice.steps = std::max(choice.steps, steps_needed(plan, tensor));
  }
  const double waves = waves_of(plan, pack, gpu);
  choice.grain = choose_grain(plan, choice, waves);
  if (waves > 0.5)
    choice.grain = static_cast<Grain>(tune("RW_GRAIN", static_cast<int>(choice.grain)));
  choose_evictions(plan, choice, waves);
  return compiled_for(size, choice);
}

}  // namespace ropewalk::detail
