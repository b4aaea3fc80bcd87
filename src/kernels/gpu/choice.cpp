#include "kernels/gpu/choice.hpp"

#include <algorithm>
#include <cstdint>

#include "kernels/gpu/team_order.hpp"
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

bool normalises(const Plan& plan) {
  return any_tensor(plan, [](const Tensor& tensor) { return tensor.norm.enabled; });
}

/// How many times the call would fill the GPU if a thread took one unit.
double waves_of(const Plan& plan, int pack, const GpuSize& gpu) {
  const double that_registers_allow =
      normalises(plan) ? 0.4375
                       : (plan.addressing.enabled ? 0.5625 : (plan.rotation.enabled ? 0.75 : 1));
  return static_cast<double>(plan.tokens) * channels_of_a_token(plan) / (2 * pack) /
         (static_cast<double>(gpu.threads) * that_registers_allow);
}

bool wants_tiles(const Plan& plan, double waves) {
  return has_transposed_rows(plan) || (waves > 0.04 && any_tensor(plan, [&](const Tensor& tensor) {
                                         return has_neighbouring_slots(plan, tensor);
                                       }));
}

/// A norm needs the whole head in the registers of `lanes` threads.
bool heads_fit(const Plan& plan, int pack, std::uint32_t lanes) {
  return !any_tensor(plan, [&](const Tensor& tensor) {
    return tensor.norm.enabled && units_in(tensor.head, pack) > lanes;
  });
}

StepAxis steps_needed(const Plan& plan) {
  StepAxis steps = steps_needed(plan, plan.tensors[0]);
  for (const Tensor& tensor : tensors_of(plan)) {
    if (!includes(steps, steps_needed(plan, tensor))) steps = steps_needed(plan, tensor);
  }
  return steps;
}

bool scatters(const Plan& plan) {
  return any_tensor(plan, [&](const Tensor& tensor) {
    return tensor.has_cache() && !has_contiguous_cache(plan, tensor);
  });
}

CacheAxis cache_needed(const Plan& plan) {
  // Only the variants that have a cache hold three tensors.
  if (!plan.addressing.enabled) return plan.tensor_count > 2 ? CacheAxis::simple : CacheAxis::none;
  return scatters(plan) || plan.addressing.by_block_table ? CacheAxis::any : CacheAxis::simple;
}

bool has_sparse_rows(const Plan& plan, std::int64_t most_bytes) {
  const Tensor& first = plan.tensors[0];
  const std::int64_t bytes = first.head.width * size_of(plan.type);
  return bytes <= most_bytes && first.source.byte_strides[1] >= 2 * bytes;
}

bool concatenates(const Plan& plan) {
  return !normalises(plan) && any_tensor(plan, [](const Tensor& tensor) {
    return !tensor.has_cache() && tensor.head.rotary_dim == 0 && tensor.hadamard == 0;
  });
}

bool reads_a_table(const Plan& plan) {
  const Rotation& rotation = plan.rotation;
  return rotation.cos.data != nullptr &&
         (rotation.positions.data != nullptr || rotation.ragged.cu_seqlens.data != nullptr);
}

Threads choose_threads(const Plan& plan, const Features& call, double waves) {
  const Rotation& rotation = plan.rotation;
  if (has_gaps(plan) || rotation.grid || rotation.inverse) return Threads::batches;
  if (waves <= 1 || !any_tensor(plan, [](const Tensor& tensor) { return tensor.heads > 1; }))
    return Threads::one_head;
  const bool has_cache = call.cache != CacheAxis::none;
  // Without angles, heads that take a step have too little to share.
  if (call.angles == AngleAxis::none && call.steps != StepAxis::plain) return Threads::one_head;
  if (call.steps != StepAxis::plain || call.angles == AngleAxis::none) return Threads::two_heads;
  if (call.angles == AngleAxis::any) {
    // Short rows far apart wait for memory, whatever it costs to look up an adapter.
    const bool has_adapters = rotation.adapters.data != nullptr && rotation.axes == 1;
    return !has_cache && has_adapters && has_sparse_rows(plan, 128) ? Threads::one_head
                                                                    : Threads::two_heads;
  }
  if (waves > 3 && !has_cache && has_sparse_rows(plan, 64)) return Threads::small_blocks;
  // Sharing angles pays only if they come from memory, or if the thread has a cache row to find.
  // A long call's projection has pushed its table out of the L2, so there a write gains 5%.
  const bool has_cheap_angles = has_cache
                                    ? reads_a_table(plan) && waves <= 8
                                    : reads_a_table(plan) || call.angles == AngleAxis::computed;
  const bool shares_little =
      has_cheap_angles && call.cache != CacheAxis::any && !concatenates(plan);
  return waves <= 1.5 || shares_little ? Threads::one_head : Threads::two_heads;
}

/// Activations pass through once, and should not push the table out of the cache. But a part of a
/// sector had better wait there for the rest.
bool evicts_first(const Plan& plan, Mapping mapping, double waves) {
  if (mapping == Mapping::tiles) return true;
  const std::uint32_t sector = kSectorBytes / size_of(plan.type);
  const bool splits_sectors = any_tensor(plan, [&](const Tensor& tensor) {
    const auto& [width, rotary_dim, rotary_offset] = tensor.head;
    return (rotary_dim < width && (rotary_dim | rotary_offset) % sector != 0) ||
           (tensor.has_cache() && tensor.cache.first_chunk.byte_strides[1] % kSectorBytes != 0);
  });
  return waves <= (mapping == Mapping::teams && splits_sectors ? 0.4 : 1.5) ||
         (!scatters(plan) && !splits_sectors && !concatenates(plan) &&
          (reads_a_table(plan) || normalises(plan)));
}

/// Only the entries for single elements have 64-bit strides.
int widest_pack_bytes(const Plan& plan) {
  if (!fits_32_bits(plan) || channels_of_a_token(plan) > kMostChannelsOfAToken) return 0;
  const std::int64_t size = size_of(plan.type);
  const std::int64_t stored = plan.rotation.shifts ? stored_size(plan, plan.tensors[0]) : size;
  const std::int64_t pack = widest_pack_in_memory(plan, Alignment::required);
  return static_cast<int>(std::min(pack, kWidestPackBytes / stored) * size);
}

Mapping preferred_mapping(const Plan& plan, int pack, double waves, const GpuSize& gpu) {
  if (any_tensor(plan, [](const Tensor& tensor) { return tensor.is_extended(); }))
    return Mapping::teams;
  if (wants_tiles(plan, waves) && !has_gaps(plan) && !plan.rotation.grid &&
      heads_fit(plan, pack, kMostUnitsInATile))
    return Mapping::tiles;
  return has_contiguous_rows(plan) && heads_fit(plan, pack, gpu.warp) ? Mapping::channels
                                                                      : Mapping::teams;
}

}  // namespace

AngleAxis angles_needed(const Plan& plan, int pack) {
  const Rotation& rotation = plan.rotation;
  if (rotation.shifts) return AngleAxis::distances;
  // A fused call for a layer without RoPE has more tensors than a variant without angles holds.
  if (!rotation.enabled) {
    return plan.tensor_count > 2 || rotation.has_positions ? AngleAxis::any : AngleAxis::none;
  }
  const bool has_plain_positions = rotation.axes == 1 && !rotation.grid &&
                                   rotation.adapters.data == nullptr &&
                                   rotation.ragged.cu_seqlens.data == nullptr;
  const bool has_plain_table = table_is_packable(plan, pack, Alignment::required) &&
                               rotation.cos.byte_strides[0] == rotation.sin.byte_strides[0] &&
                               rotation.cos_gap.bytes == rotation.sin_gap.bytes;
  if (!has_plain_positions || !has_plain_table ||
      any_tensor(plan, [&](const Tensor& tensor) { return !is_plain(tensor.head, pack); })) {
    return AngleAxis::any;
  }
  if (rotation.steps != nullptr) return AngleAxis::computed;
  if (rotation.table_type == Type::float32) return AngleAxis::float_table;
  return rotation.table_type == plan.type ? AngleAxis::native_table : AngleAxis::any;
}

KernelChoice choose_kernel(const Plan& plan, const GpuSize& gpu) {
  const int size = static_cast<int>(size_of(plan.type));
  const int pack = kWidestPackBytes / size;
  const double waves = waves_of(plan, pack, gpu);
  const int rotated_bytes = widest_rotated_pack(plan) * size;
  const int bytes_in_memory = widest_pack_bytes(plan);
  const int whole_bytes = std::min(bytes_in_memory, rotated_bytes);
  Features call{.mapping = preferred_mapping(plan, pack, waves, gpu),
                .types = static_cast<unsigned>(size),
                .steps = steps_needed(plan),
                .angles = angles_needed(plan, std::clamp(whole_bytes / size, 1, pack)),
                .cache = cache_needed(plan),
                .pack_bytes = whole_bytes};
  call.threads = choose_threads(plan, call, waves);

  std::size_t entry = entry_for(call);
  if (entry == kKernels.size() || call.mapping == Mapping::teams) {
    call.mapping = Mapping::teams;
    // Teams can move wider packs than they rotate.
    call.splits_packs = rotated_bytes < kWidestPackBytes;
    if (call.splits_packs) call.pack_bytes = bytes_in_memory;
    call.threads =
        order_teams(plan, pack, gpu).has_one_row ? Threads::one_head : Threads::any_heads;
    call.loops = teams_need_loops(plan, gpu);
    if (!fits_in_scratch(plan, gpu)) call.pack_bytes = 0;
    entry = entry_for(call);
  }
  // A GPU starts so many small blocks a third faster if none of them lets the next kernel start.
  const bool has_small_blocks = kKernels[entry].threads == Threads::small_blocks;
  return {entry, evicts_first(plan, kKernels[entry].mapping, waves),
          has_small_blocks ? Overlap::off : plan.overlap};
}

}  // namespace ropewalk::detail
