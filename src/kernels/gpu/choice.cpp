#include "kernels/gpu/choice.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/gpu/tile_order.hpp"
#include "kernels/unit.hpp"
#include "plan/packs.hpp"
#include "plan/types.hpp"

// The thresholds here were measured on an H200.
namespace ropewalk::detail {
namespace {

constexpr std::uint32_t kSectorBytes = 32;

// This keeps the threads of a few tokens below 2^31.
constexpr double kMostChannelsOfAToken = 1 << 24;

template <class Test>
bool any_tensor(const Plan& plan, const Test& test) {
  return std::ranges::any_of(tensors_of(plan), test);
}

bool any_reduces(const Plan& plan) {
  return any_tensor(plan, [&](const Tensor& tensor) { return reduces(plan, tensor); });
}

/// How many times the call would fill the GPU if a thread took one unit.
double waves_of(const Plan& plan, int pack, const GpuSize& gpu) {
  const bool normalises = any_reduces(plan);
  const double that_registers_allow =
      normalises ? 0.4375 : (plan.addressing.enabled ? 0.5625 : (plan.rotation.enabled ? 0.75 : 1));
  return static_cast<double>(plan.tokens) * channels_of_a_token(plan) / (2 * pack) /
         (static_cast<double>(gpu.threads) * that_registers_allow);
}

bool wants_tiles(const Plan& plan, int pack, const GpuSize& gpu) {
  const double waves = waves_of(plan, pack, gpu);
  if (has_transposed_rows(plan)) return waves > 0.07 || any_reduces(plan);
  // Only a prefill's tokens are neighbours in a page.
  const Addressing& addressing = plan.addressing;
  const bool decodes = addressing.by_block_table && addressing.ragged.cu_seqlens.data == nullptr;
  return !decodes && waves > 0.04 &&
         any_tensor(plan, [](const Tensor& t) { return is_transposed(t.cache.first_chunk); });
}

/// A reduction needs the whole head in the registers of `lanes` threads, in packs of two or more.
bool heads_fit(const Plan& plan, int pack, std::uint32_t lanes) {
  return !any_tensor(plan, [&](const Tensor& tensor) {
    return reduces(plan, tensor) && (pack == 1 || units_in(tensor.head, pack) > lanes);
  });
}

/// Whether lanes can take the steps from `grouped` on. A group that is less than a head needs a
/// power of two of them.
bool suits_lanes(const Plan& plan, std::uint32_t pack) {
  return !any_tensor(plan, [&](const Tensor& tensor) {
    const std::uint32_t group = tensor.groups.width.value();
    const bool fits = group == tensor.head.width || (std::has_single_bit(group) && group > pack);
    return tensor.norm.across_heads || (tensor.groups && !plan.gathers && !fits);
  });
}

bool suits_spans(const Plan& plan, int pack, const GpuSize& gpu) {
  return any_tensor(plan, [](const Tensor& tensor) { return tensor.norm.across_heads; }) &&
         !any_tensor(plan, [&](const Tensor& tensor) {
           const auto& norm = tensor.norm;
           return tensor.groups || units_in(tensor.head, pack) > gpu.warp ||
                  (norm.enabled && (!norm.across_heads || norm.after_rotation));
         });
}

bool has_more_than_a_norm(const Tensor& tensor) {
  return tensor.norm.bias.data != nullptr || tensor.position_factor || tensor.is_encoded();
}

StepAxis steps_needed(const Plan& plan) {
  StepAxis steps = StepAxis::plain;
  for (const Tensor& tensor : tensors_of(plan)) steps = std::max(steps, steps_needed(plan, tensor));
  const bool has_both = steps == StepAxis::grouped &&
                        any_tensor(plan, [](const Tensor& tensor) { return tensor.is_encoded(); });
  return has_both ? StepAxis::extended : steps;
}

bool scatters(const Plan& plan) {
  return any_tensor(plan, [&](const Tensor& tensor) {
    return tensor.has_cache() && !has_contiguous_cache(plan, tensor);
  });
}

CacheAxis cache_needed(const Plan& plan) {
  if (!plan.addressing.enabled) return CacheAxis::none;
  return scatters(plan) || plan.addressing.by_block_table ? CacheAxis::any : CacheAxis::simple;
}

bool has_sparse_rows(const Plan& plan, std::int64_t most_bytes) {
  const Tensor& first = plan.tensors[0];
  const std::int64_t bytes = first.head.width * size_of(plan.type);
  return bytes <= most_bytes && first.source.byte_strides[1] >= 2 * bytes;
}

bool concatenates(const Plan& plan) {
  return any_tensor(plan, [](const Tensor& tensor) {
    return !tensor.has_cache() && tensor.head.rotary_dim == 0 && !tensor.norm.enabled;
  });
}

bool reads_a_table(const Plan& plan) {
  const Rotation& rotation = plan.rotation;
  return rotation.cos.data != nullptr &&
         (rotation.positions.data != nullptr || rotation.ragged.cu_seqlens.data != nullptr);
}

/// `choice` is a variant that is compiled.
Grain choose_grain(const Plan& plan, const KernelChoice& choice, double waves) {
  if (waves <= 1 || has_transposed_rows(plan) ||
      !any_tensor(plan, [](const Tensor& tensor) { return tensor.heads > 1; })) {
    return Grain::one_head;
  }
  if (!is_light(choice)) {
    // Short rows far apart wait for memory, whatever it costs to look up an adapter.
    const bool only_rotates = choice.steps == StepAxis::plain && choice.cache == CacheAxis::none &&
                              choice.pack_bytes == kWidestPackBytes;
    const bool has_adapters = plan.rotation.adapters.data != nullptr && plan.rotation.axes == 1;
    return only_rotates && has_adapters && has_sparse_rows(plan, 128) ? Grain::one_head
                                                                      : Grain::several_heads;
  }
  if (waves > 3 && choice.cache == CacheAxis::none && has_sparse_rows(plan, 64))
    return Grain::small_blocks;
  // Sharing angles pays only if they come from memory, or if the thread has a cache row to find.
  const bool has_cheap_angles = reads_a_table(plan) || (choice.angles == AngleAxis::computed &&
                                                        choice.cache == CacheAxis::none);
  const bool shares_little =
      has_cheap_angles && choice.cache != CacheAxis::any && !concatenates(plan);
  return waves <= 1.5 || shares_little ? Grain::one_head : Grain::several_heads;
}

/// Activations pass through once, and should not push the table out of the cache. But a part of a
/// sector had better wait there for the rest.
void choose_evictions(Plan& plan, const KernelChoice& choice, double waves) {
  const std::uint32_t sector = kSectorBytes / size_of(plan.type);
  const bool splits_sectors = any_tensor(plan, [&](const Tensor& tensor) {
    const auto& [width, rotary_dim, rotary_offset] = tensor.head;
    const bool has_records =
        tensor.groups && tensor.cache.first_chunk.byte_strides[2] % kSectorBytes != 0;
    return has_records || (rotary_dim < width && (rotary_dim | rotary_offset) % sector != 0);
  });
  const bool normalises =
      any_tensor(plan, [](const Tensor& tensor) { return tensor.norm.enabled; });
  const bool keep = choice.mapping != Mapping::tiles && waves > 1.5 &&
                    (scatters(plan) || splits_sectors || concatenates(plan) ||
                     !(reads_a_table(plan) || normalises || reads_cache(plan)));
  for (Tensor& tensor : tensors_of(plan)) tensor.evict_first = {!keep, !keep, !keep};
}

}  // namespace

bool has_transposed_rows(const Plan& plan) {
  return any_tensor(
      plan, [](const Tensor& t) { return is_transposed(t.source) || is_transposed(t.target); });
}

AngleAxis angles_needed(const Plan& plan, int pack, bool has_batch_variant) {
  const Rotation& rotation = plan.rotation;
  // A fused call for a layer without RoPE has more tensors than a variant without angles holds.
  if (!rotation.enabled) {
    return plan.tensor_count > 2 || rotation.has_positions ? AngleAxis::any : AngleAxis::none;
  }
  const bool has_plain_positions = rotation.axes == 1 && !rotation.grid &&
                                   rotation.adapters.data == nullptr &&
                                   rotation.ragged.cu_seqlens.data == nullptr;
  const bool has_plain_table = rotation.table_is_packable &&
                               rotation.cos.byte_strides[0] == rotation.sin.byte_strides[0] &&
                               rotation.cos_gap.bytes == rotation.sin_gap.bytes;
  if (!has_plain_positions || !has_plain_table || (rotation.inverse && !has_batch_variant) ||
      any_tensor(plan, [&](const Tensor& tensor) { return !is_plain(tensor.head, pack); })) {
    return AngleAxis::any;
  }
  if (rotation.steps != nullptr) return AngleAxis::computed;
  if (rotation.table_type == Type::float32) return AngleAxis::float_table;
  return rotation.table_type == plan.type ? AngleAxis::native_table : AngleAxis::any;
}

KernelChoice choose_kernel(Plan& plan, const GpuSize& gpu) {
  const int size = static_cast<int>(size_of(plan.type));
  const int widest = std::min(widest_pack(plan, Alignment::required), kWidestPackBytes / size);
  KernelChoice choice{};
  choice.steps = steps_needed(plan);
  const auto pack_for = [&](Mapping mapping, int pack) {
    choice.mapping = mapping;
    choice.pack_bytes = compiled_pack_bytes(size, mapping, pack * size);
    return choice.pack_bytes / size;
  };
  const bool is_small = fits_32_bits(plan) && channels_of_a_token(plan) <= kMostChannelsOfAToken;
  const bool needs_batches = has_gaps(plan) || plan.rotation.grid;
  const auto use_tiles = [&] {
    return !needs_batches && wants_tiles(plan, widest, gpu) &&
           heads_fit(plan, pack_for(Mapping::tiles, widest), kMostUnitsInATile);
  };
  const auto use_channels = [&] {
    const int pack = pack_for(Mapping::channels, has_contiguous_rows(plan) ? widest : 1);
    return heads_fit(plan, pack, gpu.warp) &&
           (!needs_batches || has_batch_channels(size, choice.pack_bytes, choice.steps));
  };
  if (choice.steps >= StepAxis::grouped) {
    const bool has_lanes =
        is_small && use_channels() && has_extended_channels(size, choice.pack_bytes);
    if (has_lanes && suits_spans(plan, widest, gpu)) {
      choice.mapping = Mapping::spans;
      if (!any_tensor(plan, has_more_than_a_norm)) choice.steps = StepAxis::norm;
    } else if (!has_lanes || !suits_lanes(plan, widest)) {
      pack_for(Mapping::rows, widest);
    }
  } else if (!is_small || !(use_tiles() || use_channels())) {
    pack_for(Mapping::loops, widest);
  }

  const int pack = choice.pack_bytes / size;
  plan.rotation.table_is_packable = table_is_packable(plan, pack, Alignment::required);
  choice.angles = angles_needed(plan, pack, needs_batches);
  choice.cache = cache_needed(plan);
  const double waves = waves_of(plan, pack, gpu);
  choice.grain =
      needs_batches ? Grain::batches : choose_grain(plan, compiled_for(size, choice), waves);
  choose_evictions(plan, choice, waves);
  choice = compiled_for(size, choice);
  // A GPU starts so many small blocks a third faster if none of them lets the next kernel start.
  if (choice.grain == Grain::small_blocks) plan.overlap = Overlap::off;
  return choice;
}

}  // namespace ropewalk::detail
