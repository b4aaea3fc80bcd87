#include "kernels/cpu/tiles.hpp"

#include <algorithm>
#include <memory>

#include "kernels/cpu/transpose.hpp"
#include "plan/packs.hpp"
#include "plan/types.hpp"

namespace ropewalk::detail {
namespace {

// A tile stays in a level 2 cache, and takes several cache lines from each page that it touches.
constexpr std::int64_t kTileBytes = 128 << 10;
constexpr std::int64_t kBytesAlongTokens = 256;

struct TileShape {
  std::int64_t tokens;
  std::int64_t heads;
  std::int64_t width;
};

/// A source or a target. If its channels lie apart, this holds a copy of one tile of it.
class Staged {
 public:
  Staged(bool is_needed, const TileShape& largest, std::int64_t size)
      : size_(size),
        // The extra line keeps a tile's tokens in different sets of the cache.
        token_bytes_(largest.heads * largest.width * size + cpu::kCacheLine),
        buffer_(is_needed ? new char[largest.tokens * token_bytes_] : nullptr) {}

  /// A target is loaded too, because a call may leave some of its tokens and channels as they are.
  void load(const StridedView<void, 3>& from, std::int64_t first, const TileShape& tile) const {
    for (std::int64_t head = 0; buffer_ && head < tile.heads; ++head) {
      copy_matrix(in_buffer(head, tile), in_tensor(from, first, head), tile.width, tile.tokens,
                  size_);
    }
  }

  void store(const StridedView<void, 3>& to, std::int64_t first, const TileShape& tile) const {
    for (std::int64_t head = 0; buffer_ && head < tile.heads; ++head) {
      copy_matrix(in_tensor(to, first, head), in_buffer(head, tile), tile.width, tile.tokens,
                  size_);
    }
  }

  /// What the kernel is to use for one token of the tile, whatever its number in the call.
  void redirect(StridedView<void, 3>& view, std::int64_t token, const TileShape& tile) const {
    if (buffer_) view = {&buffer_[token * token_bytes_], {0, tile.width * size_, size_}};
  }

 private:
  // Both are [channels, tokens].
  [[nodiscard]] Matrix in_buffer(std::int64_t head, const TileShape& tile) const {
    return {&buffer_[head * tile.width * size_], {size_, token_bytes_}};
  }
  static Matrix in_tensor(const StridedView<void, 3>& view, std::int64_t first, std::int64_t head) {
    return {view[first][head].data, {view.byte_strides[2], view.byte_strides[0]}};
  }

  std::int64_t size_;
  std::int64_t token_bytes_;
  std::unique_ptr<char[]> buffer_;
};

bool lies_apart(const StridedView<void, 3>& view, std::int64_t size) {
  return view.data != nullptr && view.byte_strides[2] != size;
}

void run_tensor(const CpuJob& job, const CpuTensor& whole, std::int64_t first, std::int64_t end) {
  if (whole.staging.heads != 0) {
    // These steps have a buffer of their own, and take any strides.
    for (std::int64_t token = first; token < end; ++token) job.run(job, {{whole}, 1}, token);
    return;
  }
  const Tensor& tensor = whole.tensor;
  const std::int64_t size = size_of(job.plan.type);
  const std::int64_t stored = target_size(job.plan, tensor);
  const std::int64_t rows = std::max<std::int64_t>(kTileBytes / (tensor.head.width * size), 1);
  const std::int64_t tokens = std::min({kBytesAlongTokens / size, rows, end - first});
  const TileShape largest{tokens, std::min<std::int64_t>(rows / tokens, tensor.heads),
                          tensor.head.width};

  const bool is_in_place =
      tensor.target.data == tensor.source.data &&
      std::ranges::equal(tensor.target.byte_strides, tensor.source.byte_strides);
  const Staged source(lies_apart(tensor.source, size), largest, size);
  const Staged other_target(!is_in_place && lies_apart(tensor.target, stored), largest, stored);
  const Staged& target = is_in_place ? source : other_target;

  for (std::int64_t head = 0; head < tensor.heads; head += largest.heads) {
    const CpuTensor part = whole.heads(head, head + largest.heads);
    CpuTensors staged{{part}, 1};
    for (std::int64_t token = first; token < end; token += largest.tokens) {
      const TileShape tile{std::min(largest.tokens, end - token), part.tensor.heads, largest.width};
      source.load(part.tensor.source, token, tile);
      other_target.load(part.tensor.target, token, tile);
      for (std::int64_t i = 0; i < tile.tokens; ++i) {
        source.redirect(staged.at[0].tensor.source, i, tile);
        target.redirect(staged.at[0].tensor.target, i, tile);
        job.run(job, staged, token + i);
      }
      target.store(part.tensor.target, token, tile);
    }
  }
}

}  // namespace

void run_in_tiles(const CpuJob& job, const CpuTensors& tensors, std::int64_t first,
                  std::int64_t end) {
  for (int i = 0; i < tensors.count; ++i) run_tensor(job, tensors.at[i], first, end);
}

}  // namespace ropewalk::detail
