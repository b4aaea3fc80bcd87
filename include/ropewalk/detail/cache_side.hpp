#pragma once

#include <cstdint>

#include "ropewalk/detail/arguments.hpp"
#include "ropewalk/detail/steps/grouped_head.hpp"

namespace ropewalk::detail {

struct CacheSide;

/// Dequantises `count` channels of a head, from `first` on. It is compiled with the library, for
/// the best instruction set of the CPU, whatever the flags of the program that calls it.
using CpuReader = void(const CacheSide& side, const BasicSlot<std::int64_t>& slot,
                       std::uint32_t head, std::uint32_t first, std::uint32_t count,
                       StridedView<void, 1> to);

/// The keys or the values of a cache, checked and in a form that a kernel can capture.
struct CacheSide {
  PagedView<void> elements;
  Encoding encoding;
  Groups<> groups;
  PageSize<std::int64_t> paging{1};
  std::int64_t pages = 0;
  std::int64_t page_size = 1;
  std::uint32_t heads = 0;
  std::uint32_t width = 0;
  int widest_pack = 1;    ///< That its strides, chunks and groups allow.
  bool is_plain = false;  ///< Its heads are contiguous, and have the rows' type.
  CpuReader* read_on_cpu = nullptr;
};

/// For rows of the type `activations`. Throws Error if the cache cannot hold them.
CacheSide cache_side(const Instance& on, const CacheLayout& cache, bool is_keys, Type activations);

}  // namespace ropewalk::detail
