#include "kernels/cpu/large_stores.hpp"

#include <cstdint>

#include "arch/cpu.hpp"
#include "plan/packs.hpp"
#include "plan/types.hpp"

namespace ropewalk::detail {
namespace {

constexpr double kBytesThatStayCached = 16 << 20;

/// Whether each run of `channels` elements of `size` bytes fills whole cache lines.
template <int Rank>
bool is_whole_lines(const StridedView<void, Rank>& view, std::int64_t channels, std::int64_t size) {
  std::int64_t all = reinterpret_cast<std::intptr_t>(view.data) | channels * size;
  for (int axis = 0; axis + 1 < Rank; ++axis) all |= view.byte_strides[axis];
  return view.data != nullptr && view.byte_strides[Rank - 1] == size && all % cpu::kCacheLine == 0;
}

}  // namespace

void choose_non_temporal_stores(Plan& plan) {
  const std::int64_t size = size_of(plan.type);
  const double token_bytes = channels_of_a_token(plan) * static_cast<double>(size);
  if (static_cast<double>(plan.tokens) * token_bytes < kBytesThatStayCached) return;
  for (Tensor& tensor : tensors_of(plan)) {
    const auto& [first_chunk, chunks] = tensor.cache;
    tensor.evict_first.target = tensor.target.data != tensor.source.data &&
                                tensor.target_gap.bytes % cpu::kCacheLine == 0 &&
                                is_whole_lines(tensor.target, tensor.head.width, size);
    tensor.evict_first.cache =
        !plan.gathers && chunks.byte_stride % cpu::kCacheLine == 0 &&
        is_whole_lines(first_chunk, chunks.x.value(), stored_size(plan, tensor));
  }
}

}  // namespace ropewalk::detail
