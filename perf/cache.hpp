#pragma once

#include <numeric>

#include "inputs.hpp"

namespace ropewalk::perf {

inline constexpr float kFp8Scale = 0.03F;

/// Keys or values, for kernels that address them by slot. Strides are in elements.
template <class T>
struct PageAccess {
  void* data;
  bool fp8;
  std::int64_t page_size;
  std::int64_t page_stride;
  std::int64_t offset_stride;
  std::int64_t head_stride;
  std::int64_t chunk_stride;
  int x;

  [[nodiscard]] KOKKOS_FUNCTION std::int64_t index(std::int64_t slot, int head, int channel) const {
    return slot / page_size * page_stride + slot % page_size * offset_stride + head * head_stride +
           channel / x * chunk_stride + channel % x;
  }

  [[nodiscard]] KOKKOS_FUNCTION float get(std::int64_t slot, int head, int channel) const {
    const std::int64_t i = index(slot, head, channel);
    return fp8 ? static_cast<float8_e4m3*>(data)[i] * kFp8Scale
               : static_cast<float>(static_cast<T*>(data)[i]);
  }

  KOKKOS_FUNCTION void set(std::int64_t slot, int head, int channel, T value) const {
    const std::int64_t i = index(slot, head, channel);
    if (fp8) {
      static_cast<float8_e4m3*>(data)[i] = value / kFp8Scale;
    } else {
      static_cast<T*>(data)[i] = value;
    }
  }
};

/// Owns the keys or the values of all sets.
template <class Exec, class T>
class PagePool {
 public:
  PagePool(const Case& shape, CacheOrder order, std::int64_t pages, std::int64_t heads,
           std::int64_t width)
      : order_(order),
        pages_(pages),
        heads_(heads),
        width_(width),
        size_(shape.fp8 ? 1 : sizeof(T)),
        bytes_("perf::cache", pages * shape.page_size * heads * width * size_),
        scale_(to_view<Exec>(std::vector{kFp8Scale})) {
    const std::int64_t page_size = shape.page_size;
    const std::int64_t x = order == CacheOrder::x_packed ? std::gcd(16 / size_, width) : width;
    const bool is_nhd = order == CacheOrder::nhd;
    access = {bytes_.data(),
              shape.fp8,
              page_size,
              page_size * heads * width,
              is_nhd ? heads * width : x,
              is_nhd ? width : page_size * width,
              page_size * x,
              static_cast<int>(x)};
  }

  [[nodiscard]] Pages<typename Exec::memory_space> pages() const {
    if (!access.fp8) return pages_of<T>([](const auto& view) { return view; });
    return pages_of<float8_e4m3>([&](const auto& view) { return scaled(view, scale_); });
  }

  /// Spoils the given slots, so that a check cannot pass on what an earlier arm wrote.
  void spoil(const Exec& exec, const Dense<std::int64_t*, Exec>& slots) const {
    Kokkos::parallel_for("perf::spoil", Range<Exec>(exec, 0, slots.size() * heads_),
                         Spoil{access, slots, heads_, width_});
  }

  /// Sends a move to the slots, from channel `first` on.
  [[nodiscard]] Move receive(Move move, const std::vector<std::int64_t>& slots,
                             std::int64_t first_row, std::int64_t first = 0) {
    if (offsets_.size() == 0) {
      std::vector<std::int64_t> offsets(slots.size());
      for (std::size_t i = 0; i < slots.size(); ++i)
        offsets[i] = access.index(slots[i], 0, 0) * size_;
      offsets_ = to_view<Exec>(offsets);
    }
    move.target = bytes_.data() + first * size_;
    move.target_offsets = offsets_.data() + first_row;
    move.target_head_stride = access.head_stride * size_;
    if (order_ == CacheOrder::x_packed && access.x * size_ == 16)
      move.target_chunk_stride = access.chunk_stride * size_;
    if (order_ == CacheOrder::x_packed && move.target_chunk_stride == 0)
      move.target_offsets = nullptr;
    move.shrinks_by = static_cast<int>(sizeof(T) / size_);
    return move;
  }

  PageAccess<T> access;

  struct Spoil {
    PageAccess<T> access;
    Dense<std::int64_t*, Exec> slots;
    std::int64_t heads;
    std::int64_t width;

    KOKKOS_FUNCTION void operator()(std::int64_t i) const {
      for (int d = 0; d < width; ++d)
        access.set(slots(i / heads), static_cast<int>(i % heads), d, T(9.0F));
    }
  };

 private:
  template <class E, class Wrap>
  [[nodiscard]] auto pages_of(const Wrap& wrap) const {
    auto* data = static_cast<E*>(access.data);
    const std::int64_t page_size = access.page_size;
    if (order_ == CacheOrder::x_packed) {
      return x_packed_pages(
          wrap(Dense<E*****, Exec>(data, pages_, heads_, width_ / access.x, page_size, access.x)));
    }
    if (order_ == CacheOrder::hnd)
      return hnd_pages(wrap(Dense<E****, Exec>(data, pages_, heads_, page_size, width_)));
    return nhd_pages(wrap(Dense<E****, Exec>(data, pages_, page_size, heads_, width_)));
  }

  CacheOrder order_;
  std::int64_t pages_;
  std::int64_t heads_;
  std::int64_t width_;
  std::int64_t size_;
  Dense<char*, Exec> bytes_;
  Dense<float*, Exec> scale_;
  Dense<std::int64_t*, Exec> offsets_;
};

}  // namespace ropewalk::perf
