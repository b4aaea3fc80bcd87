#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "checks/arrays.hpp"
#include "checks/indices.hpp"
#include "ropewalk/detail/entry_points.hpp"
#include "runtime/launch.hpp"

namespace ropewalk::detail {
namespace {

// A GPU counts them in 31 bits.
constexpr std::int64_t kMostBytes = std::int64_t{1} << 30;

/// The array's first axis counts the pages.
PageRuns runs_of(const Checker& check, Argument pages) {
  const Array& array = pages.array;
  std::array<int, PageRuns::kMaxAxes> nearest_first{1, 2, 3, 4};
  std::ranges::sort(nearest_first, {},
                    [&](int axis) { return std::abs(byte_stride(array, axis)); });

  PageRuns runs;
  runs.data = static_cast<char*>(array.data);
  runs.page_stride = byte_stride(array, 0);
  runs.bytes_in_a_page = runs.bytes_in_a_run = size_of(array.type);
  for (const int axis : nearest_first) {
    const std::int64_t extent = axis < array.rank ? array.extent[axis] : 1;
    if (extent == 1) continue;
    if (extent > kMostBytes / runs.bytes_in_a_page) {
      check.refuse(pages.name, " has more than ", kMostBytes, " bytes in a page");
    }
    runs.bytes_in_a_page *= extent;
    if (runs.axes == 0 && byte_stride(array, axis) == runs.bytes_in_a_run) {
      runs.bytes_in_a_run *= extent;
    } else {
      runs.extents[runs.axes] = Divisor(extent);
      runs.byte_strides[runs.axes++] = byte_stride(array, axis);
    }
  }
  return runs;
}

}  // namespace

void copy_pages(const Instance& on, const CacheLayout& cache, const Array& sources,
                const Array& targets, const CacheOptions& options) {
  static const std::string label = "ropewalk::copy_pages";
  Checker check(label, on);
  require_pages(check, cache);
  check.require_known(options.overlap);

  PageCopy copy;
  copy.sources = use_indices(check, {"sources", sources}, 1, "[pairs]");
  copy.targets = use_indices(check, {"targets", targets}, 1, "[pairs]");
  copy.pairs = sources.extent[0];
  check.require_extent({"targets", targets}, 0, "pages", copy.pairs, "sources");
  if (copy.pairs > PageCopy::kMostPairs) {
    check.refuse("sources has ", copy.pairs, " pages; it needs at most ", PageCopy::kMostPairs,
                 " in one call");
  }
  copy.pages = cache.keys.array.extent[0];
  if (copy.pages > PageCopy::kMostPages) {
    check.refuse("the cache has ", copy.pages, " pages; it needs at most ", PageCopy::kMostPages);
  }
  for (const Argument& pages : {Argument{"the key cache", cache.keys.array},
                                {"the View of its scales", cache.keys.group_scales},
                                {"the value cache", cache.values.array},
                                {"the View of its scales", cache.values.group_scales}}) {
    if (!pages.array.is_given() || is_empty(pages.array)) continue;
    check.writes(pages);
    copy.arrays[copy.array_count++] = runs_of(check, pages);
  }
  copy.overlap = options.overlap;
  if (options.status != nullptr) copy.status = Access::record(*options.status);
  if (copy.pairs > 0) launch(on, label, copy);
}

}  // namespace ropewalk::detail
