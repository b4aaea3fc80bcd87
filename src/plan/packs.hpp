#pragma once

#include <algorithm>
#include <cstdint>

#include "plan/plan.hpp"

// What a plan's shapes and addresses allow. A GPU's accesses must be aligned; a CPU's need not be.
namespace ropewalk::detail {

enum class Alignment { free, required };

/// The bytes of an element on a tensor's encoded side: its cache, or else its target.
std::int64_t stored_size(const Plan& plan, const Tensor& tensor);

std::int64_t target_size(const Plan& plan, const Tensor& tensor);

/// A unit is two packs; see kernels/unit.hpp.
inline std::uint32_t units_in(const HeadShape& head, std::uint32_t pack) {
  return divide_up(head.rotary_dim, 2 * pack) + divide_up(head.width - head.rotary_dim, 2 * pack);
}

/// The most channels in a pack that every tensor allows: a power of two. Where channels are not
/// side by side, a pack is moved element by element and needs no alignment.
int widest_pack_in_memory(const Plan& plan, Alignment alignment);

/// The widest pack that the rotary width and offset do not split.
int widest_rotated_pack(const Plan& plan);

inline int widest_pack(const Plan& plan, Alignment alignment) {
  return std::min(widest_pack_in_memory(plan, alignment), widest_rotated_pack(plan));
}

/// Whether neighbouring tokens lie closer together than neighbouring channels. The View ends with
/// the axes of tokens, heads and channels.
template <int Rank>
bool is_transposed(const StridedView<void, Rank>& view) {
  const std::int64_t token_stride = view.byte_strides[Rank - 3];
  return view.data != nullptr && token_stride > 0 && token_stride < view.byte_strides[Rank - 1];
}

/// The same for any source or target.
bool has_transposed_rows(const Plan& plan);

/// Whether a tensor's pages are transposed, in a call that may be a prefill.
bool has_neighbouring_slots(const Plan& plan, const Tensor& tensor);

/// Whether the channels of every source and target are side by side.
bool has_contiguous_rows(const Plan& plan);

/// The same for all of a head in a tensor's cache.
bool has_contiguous_cache(const Plan& plan, const Tensor& tensor);

/// Whether cos and sin can be read half a pack at a time.
bool table_is_packable(const Plan& plan, int pack, Alignment alignment);

/// Whether the call is a batch that no plain list of tokens describes.
bool has_gaps(const Plan& plan);

/// Whether no stride is negative, and all strides and counts fit in 32 bits.
bool fits_32_bits(const Plan& plan);

}  // namespace ropewalk::detail
