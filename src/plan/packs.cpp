#include "plan/packs.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "plan/types.hpp"

namespace ropewalk::detail {
namespace {

constexpr int kLargestPack = 64;
constexpr std::int64_t kLargestAlignment = 16;

template <class T, int Rank>
std::int64_t channel_stride(const StridedView<T, Rank>& view) {
  return view.byte_strides[Rank - 1];
}

/// The bits that are set in any of the first `count` strides.
template <class T, int Rank>
std::int64_t any_stride(const StridedView<T, Rank>& view, int count = Rank) {
  std::int64_t all = 0;
  for (int axis = 0; axis < count; ++axis) all |= view.byte_strides[axis];
  return all;
}

/// Narrows a pack until every View that it is shown allows it.
class PackLimit {
 public:
  explicit PackLimit(Alignment alignment) : alignment_(alignment) {}

  void must_divide(std::int64_t channels) { multiples_ |= channels; }

  template <class T, int Rank>
  void must_suit(const StridedView<T, Rank>& view, std::int64_t size, std::int64_t stride = 0) {
    if (view.data == nullptr || alignment_ == Alignment::free || channel_stride(view) != size)
      return;
    const std::int64_t offsets =
        reinterpret_cast<std::intptr_t>(view.data) | any_stride(view, Rank - 1) | stride;
    must_divide((offsets & (kLargestAlignment - 1)) / size);
  }

  /// For a View whose packs are never read element by element.
  template <class T, int Rank>
  void must_suit_whole(const StridedView<T, Rank>& view, std::int64_t size) {
    if (view.data != nullptr && channel_stride(view) != size) must_divide(1);
    must_suit(view, size);
  }

  [[nodiscard]] int pack() const {
    return 1 << std::countr_zero(static_cast<std::uint64_t>(multiples_));
  }

 private:
  Alignment alignment_;
  std::int64_t multiples_ = kLargestPack;
};

/// A CPU stores a pack that is wider than a chunk in pieces, but loads every pack whole.
bool can_split_packs(const Plan& plan, const Tensor& tensor) {
  const std::int64_t size = stored_size(plan, tensor);
  return !reads_cache(plan) && tensor.cache.chunks.x.value() * size == kChunkBytes &&
         channel_stride(tensor.cache.first_chunk) == size;
}

}  // namespace

std::int64_t target_size(const Plan& plan, const Tensor& tensor) {
  return tensor.has_cache() ? size_of(plan.type) : stored_size(plan, tensor);
}

std::int64_t stored_size(const Plan& plan, const Tensor& tensor) {
  if (tensor.groups) return 1;
  return size_of(tensor.is_encoded() ? tensor.encoding.format : plan.type);
}

int widest_rotated_pack(const Plan& plan) {
  PackLimit limit(Alignment::free);
  // An interleaved pair lies within one pack; half-split partners lie in two.
  limit.must_divide(std::int64_t{plan.rotation.pairs} * (plan.rotation.interleaved ? 2 : 1));
  for (const Tensor& tensor : tensors_of(plan)) limit.must_divide(tensor.head.rotary_offset);
  return limit.pack();
}

int widest_pack_in_memory(const Plan& plan, Alignment alignment) {
  const std::int64_t size = size_of(plan.type);
  PackLimit limit(alignment);
  for (const Tensor& tensor : tensors_of(plan)) {
    limit.must_divide(tensor.head.width);
    limit.must_suit(tensor.source, size, tensor.source_gap.bytes);
    limit.must_suit(tensor.target, target_size(plan, tensor), tensor.target_gap.bytes);
    if (tensor.norm.enabled) {
      limit.must_suit_whole(tensor.norm.weight, tensor.norm.weight_is_float32 ? 4 : size);
      limit.must_suit_whole(tensor.norm.bias, tensor.norm.weight_is_float32 ? 4 : size);
    }
    if (!tensor.has_cache()) continue;
    if (tensor.groups) {
      const bool is_aligned = alignment == Alignment::free || tensor.groups.alignment >= kWordBytes;
      limit.must_divide(
          is_aligned && has_contiguous_cache(plan, tensor) ? tensor.groups.width.value() : 1);
      continue;
    }
    const auto& [x, chunk_stride] = tensor.cache.chunks;
    if (alignment == Alignment::required || !can_split_packs(plan, tensor)) {
      limit.must_divide(x.value());
    }
    limit.must_suit(tensor.cache.first_chunk, stored_size(plan, tensor), chunk_stride);
  }
  return limit.pack();
}

bool has_contiguous_rows(const Plan& plan) {
  return std::ranges::all_of(tensors_of(plan), [&](const Tensor& tensor) {
    return (tensor.source.data == nullptr || channel_stride(tensor.source) == size_of(plan.type)) &&
           (tensor.target.data == nullptr ||
            channel_stride(tensor.target) == target_size(plan, tensor));
  });
}

bool has_transposed_rows(const Plan& plan) {
  return std::ranges::any_of(tensors_of(plan), [](const Tensor& tensor) {
    return is_transposed(tensor.source) || is_transposed(tensor.target);
  });
}

bool has_neighbouring_slots(const Plan& plan, const Tensor& tensor) {
  const Addressing& addressing = plan.addressing;
  const bool decodes = addressing.by_block_table && addressing.ragged.cu_seqlens.data == nullptr;
  return !decodes && is_transposed(tensor.cache.first_chunk);
}

bool has_contiguous_cache(const Plan& plan, const Tensor& tensor) {
  const auto& [x, chunk_stride] = tensor.cache.chunks;
  return (tensor.groups ? chunk_stride == 0 : x.value() >= tensor.head.width) &&
         channel_stride(tensor.cache.first_chunk) == stored_size(plan, tensor);
}

bool table_is_packable(const Plan& plan, int pack, Alignment alignment) {
  const Rotation& rotation = plan.rotation;
  const std::int64_t size = size_of(rotation.table_type);
  PackLimit limit(alignment);
  for (const auto& table : {rotation.cos, rotation.sin}) {
    if (table.data != nullptr && channel_stride(table) != size) return false;
    limit.must_suit(table, size, rotation.cos_gap.bytes | rotation.sin_gap.bytes);
  }
  return limit.pack() >= pack / 2;
}

bool has_gaps(const Plan& plan) {
  const Rotation& rotation = plan.rotation;
  std::int64_t all = rotation.cos_gap.bytes | rotation.sin_gap.bytes | rotation.positions_gap.bytes;
  for (const Tensor& tensor : tensors_of(plan))
    all |= tensor.source_gap.bytes | tensor.target_gap.bytes;
  return all != 0;
}

bool fits_32_bits(const Plan& plan) {
  const Rotation& rotation = plan.rotation;
  const Addressing& addressing = plan.addressing;
  // These are divided, or may be negative, which leaves them 31 bits.
  const std::int64_t counts = plan.tokens | addressing.pages * addressing.page_size |
                              addressing.page_size | addressing.longest_sequence |
                              addressing.entry_count | rotation.ragged.count |
                              rotation.adapter_count;
  std::int64_t all = (rotation.enabled ? rotation.position_limit - 1 : 0) |
                     any_stride(rotation.cos) | any_stride(rotation.sin) | rotation.axis_stride |
                     addressing.block_table_row_stride;
  for (const Indices<>& indices :
       {rotation.positions, rotation.adapters, rotation.starts, rotation.ragged.cu_seqlens,
        addressing.entries, addressing.block_table, addressing.indptr,
        addressing.ragged.cu_seqlens}) {
    all |= indices.byte_stride;
  }
  for (const Tensor& tensor : tensors_of(plan)) {
    all |= any_stride(tensor.source) | any_stride(tensor.target) |
           any_stride(tensor.cache.first_chunk) | tensor.cache.chunks.byte_stride |
           any_stride(tensor.encoding.scales) | any_stride(tensor.groups.scales) |
           any_stride(tensor.norm.weight) | any_stride(tensor.norm.bias) |
           any_stride(tensor.norm.sums) | tensor.groups.gap_bytes |
           any_stride(tensor.target_in_pages.factors);
  }
  return counts >> 31 == 0 && all >> 32 == 0;
}

}  // namespace ropewalk::detail
