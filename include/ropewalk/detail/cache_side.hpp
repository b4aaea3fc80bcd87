#pragma once

#include <cstdint>

#include "ropewalk/detail/arguments.hpp"
#include "ropewalk/detail/steps/encode.hpp"
#include "ropewalk/detail/steps/pages.hpp"

namespace ropewalk::detail {

/// The keys or the values of a cache, checked and in a form that a kernel can capture. A group is
/// the channels that share a scale: a whole head, except in DeepSeek's entry.
struct CacheSide {
  PagedView<void> groups;
  Encoding encoding;
  PageSize<std::int64_t> paging{1};
  std::int64_t pages = 0;
  std::int64_t page_size = 1;
  std::uint32_t heads = 0;
  std::uint32_t width = 0;
  std::uint32_t group_width = 0;
};

/// For rows of the type `activations`. Throws Error if the cache cannot hold them.
CacheSide cache_side(const Instance& on, const CacheLayout& cache, bool is_keys, Type activations);

}  // namespace ropewalk::detail
