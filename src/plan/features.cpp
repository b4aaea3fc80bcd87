#include "plan/features.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "plan/types.hpp"

namespace ropewalk::detail {
namespace {

constexpr int kLargestPack = 64;
constexpr std::int64_t kLargestAlignment = 16;

/// Narrows a pack until every tensor that it is shown allows it.
class PackLimit {
 public:
  explicit PackLimit(bool must_be_aligned) : must_be_aligned_(must_be_aligned) {}

  void must_divide(std::int64_t channels) { multiples_ |= channels; }

  template <class... Strides>
  void must_suit(const void* data, std::int64_t size, std::int64_t channel_stride,
                 Strides... strides) {
    if (data == nullptr) return;
    if (channel_stride != size) must_divide(1);
    const std::int64_t offsets = (reinterpret_cast<std::intptr_t>(data) | ... | strides);
    const std::int64_t misalignment = offsets & (kLargestAlignment - 1);
    if (must_be_aligned_ && misalignment != 0) must_divide(misalignment / size);
  }

  void must_suit(const Rows& rows, std::int64_t size) {
    must_suit(rows.data, size, rows.channel_stride, rows.token_stride, rows.head_stride);
  }

  [[nodiscard]] int pack() const {
    return 1 << std::countr_zero(static_cast<std::uint64_t>(multiples_));
  }

 private:
  bool must_be_aligned_;
  std::int64_t multiples_ = kLargestPack;
};

std::int64_t stored_size(const Plan& plan, const Stream& stream) {
  return stream.encoding.fp8 == Type::none ? size_of(plan.type) : 1;
}

void limit_by_stream(PackLimit& limit, const Plan& plan, const Stream& stream) {
  const std::int64_t size = size_of(plan.type);
  const std::int64_t stored = stored_size(plan, stream);
  const CacheRows& cache = stream.cache;
  limit.must_divide(stream.width | stream.rotary_offset | stream.rotary_dim / 2);
  limit.must_suit(stream.source, size);
  limit.must_suit(stream.target, cache.data == nullptr ? stored : size);
  if (cache.data != nullptr) limit.must_divide(cache.x.value());
  // A cache with other channel strides is written element by element, whatever the pack.
  if (cache.channel_stride == stored) {
    limit.must_suit(cache.data, stored, stored, cache.page_stride, cache.offset_stride,
                    cache.head_stride, cache.chunk_stride);
  }
  limit.must_suit(stream.norm.weight, stream.norm.weight_is_float32 ? 4 : size,
                  stream.norm.weight_stride);
}

constexpr Features when(bool condition, Features features) { return condition ? features : 0; }

Features features_of(const Rotation& rotation) {
  if (!rotation.enabled) return 0;
  const bool is_ragged = rotation.ragged.cu_seqlens.data != nullptr;
  const Features table = rotation.table_is_float32 ? kFloatTable : kNativeTable;
  return (rotation.interleaved ? kInterleaved : kHalfSplit) | when(rotation.inverse, kInverse) |
         (rotation.steps != nullptr ? kComputed : table) |
         when(rotation.axes > 1 || !rotation.table_is_packable, kPerPair) |
         when(rotation.adapters.data != nullptr, kAdapters) | when(is_ragged, kRagged) |
         (rotation.positions.data != nullptr ? kIds : when(!is_ragged, kTokenAngles));
}

Features features_of(const Addressing& addressing) {
  return when(addressing.enabled, addressing.by_block_table ? kBlockTable : kSlotMapping) |
         when(addressing.ragged.cu_seqlens.data != nullptr, kRagged);
}

/// Negative values count as far, too.
bool is_far(const Plan& plan) {
  const Rotation& rotation = plan.rotation;
  const Addressing& addressing = plan.addressing;
  std::int64_t all =
      plan.tokens | rotation.positions.stride | rotation.adapters.stride | rotation.cos.row_stride |
      rotation.sin.row_stride | rotation.cos.pair_stride | rotation.sin.pair_stride |
      (rotation.enabled ? rotation.position_limit - 1 : 0) | addressing.entries.stride |
      addressing.block_table.stride | addressing.block_table_row_stride;
  // These are divided, and a Divisor takes 31 bits.
  if ((addressing.slots | addressing.longest_sequence) >> 31 != 0) return true;
  for (int i = 0; i < plan.stream_count; ++i) {
    const Stream& stream = plan.streams[i];
    for (const Rows* rows : {&stream.source, &stream.target}) {
      all |= rows->token_stride | rows->head_stride | rows->channel_stride;
    }
    const CacheRows& cache = stream.cache;
    all |= cache.page_stride | cache.offset_stride | cache.head_stride | cache.chunk_stride |
           cache.channel_stride | stream.encoding.scale_head_stride | stream.norm.weight_stride;
  }
  return all >> 32 != 0;
}

}  // namespace

int widest_pack(const Plan& plan, bool must_be_aligned) {
  PackLimit limit(must_be_aligned);
  limit.must_divide(plan.rotation.pairs);
  for (int i = 0; i < plan.stream_count; ++i) limit_by_stream(limit, plan, plan.streams[i]);
  return limit.pack();
}

bool table_is_packable(const Plan& plan, int pack, bool must_be_aligned) {
  const Rotation& rotation = plan.rotation;
  const std::int64_t size = rotation.table_is_float32 ? 4 : size_of(plan.type);
  PackLimit limit(must_be_aligned);
  for (const AngleRows& rows : {rotation.cos, rotation.sin}) {
    limit.must_suit(rows.data, size, rows.pair_stride, rows.row_stride);
  }
  return limit.pack() >= pack;
}

Features features_of(const Plan& plan, const Stream& stream, int pack) {
  const CacheRows& cache = stream.cache;
  const bool is_partial = stream.rotary_dim != 0 && stream.rotary_dim != stream.width;
  const bool has_odd_packs = (stream.width & (2 * pack - 1)) != 0;
  const bool scatters =
      cache.x.value() < stream.width || cache.channel_stride != stored_size(plan, stream);
  return when(stream.rotary_dim != 0, plan.rotation.interleaved ? kInterleaved : kHalfSplit) |
         when(cache.data != nullptr, features_of(plan.addressing) | when(scatters, kScatter)) |
         when(stream.encoding.fp8 == Type::float8_e4m3, kE4m3) |
         when(stream.encoding.fp8 == Type::float8_e5m2, kE5m2) |
         when(stream.encoding.scale_per_slot, kSlotScales) | when(stream.norm.enabled, kNorm) |
         when(stream.norm.weight_is_float32 && plan.type != Type::float32, kFloatGains) |
         when(is_partial || has_odd_packs, kUneven) | when(plan.gathers, kGather);
}

Features features_of(const Plan& plan, int pack) {
  Features features =
      features_of(plan.rotation) | features_of(plan.addressing) | when(is_far(plan), kFar);
  for (int i = 0; i < plan.stream_count; ++i) features |= features_of(plan, plan.streams[i], pack);
  return features | when(plan.stream_count > most_streams(features), kFourStreams);
}

}  // namespace ropewalk::detail
