#pragma once

#include <cstdint>

#include "ropewalk/detail/arguments.hpp"
#include "ropewalk/detail/steps/grouped_head.hpp"

namespace ropewalk::detail {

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
};

/// For rows of the type `activations`. Throws Error if the cache cannot hold them.
CacheSide cache_side(const Instance& on, const CacheLayout& cache, bool is_keys, Type activations);

}  // namespace ropewalk::detail
