// Checks the two Views of a GroupFormat against each other, and puts their axes in one order.
#include <algorithm>
#include <cmath>
#include <cstdint>

#include "checks/arrays.hpp"
#include "operations/cache_layouts.hpp"
#include "plan/refuse.hpp"
#include "ropewalk/detail/steps/groups.hpp"

namespace ropewalk::detail {
namespace {

constexpr std::int64_t kWidestFourOverSix = 32;

void require_valid(const char* operation, const GroupFormat& format) {
  if (format.element > ElementFormat::e2m1 || format.scale > ScaleFormat::e8m0) {
    refuse(operation, "the format's element or scale is not one of its enumeration");
  }
  for (const std::int64_t channels : {format.group_width, format.bfloat16_channels}) {
    if (channels >= 0 && channels <= kWidestExtendedHead) continue;
    refuse(operation, "the format has a count of ", channels, " channels; it needs from 0 to ",
           kWidestExtendedHead);
  }
  if (!std::isfinite(format.least_scale) || format.least_scale < 0) {
    refuse(operation, "least_scale is ", format.least_scale,
           "; it needs to be finite and at least 0");
  }
  if (format.ties_away && format.element < ElementFormat::int8) {
    refuse(operation, "ties_away is set, which needs elements of int8 or e2m1");
  }
  if (format.four_over_six && (format.element != ElementFormat::e2m1 || format.group_width == 0 ||
                               format.group_width > kWidestFourOverSix)) {
    refuse(operation, "four_over_six is set, which needs elements of e2m1 in groups of at most ",
           kWidestFourOverSix);
  }
}

Array as_bytes(const char* operation, Array elements, const GroupFormat& format) {
  const GroupRule rule{.element = format.element};
  if (elements.type != Type::bits8 && !(rule.is_fp8() && elements.type == rule.fp8_type())) {
    refuse(operation, "the elements have type ", name_of(elements.type), "; the format needs bytes",
           rule.is_fp8() ? " or " : "", rule.is_fp8() ? name_of(rule.fp8_type()) : "");
  }
  elements.type = Type::bits8;
  return elements;
}

/// Scales may be given as their bytes, since a record holds them beside the elements.
Array typed_scales(const char* operation, Array scales, ScaleFormat format) {
  const bool are_floats = format == ScaleFormat::float32;
  const Type own = are_floats ? Type::float32 : Type::float8_e4m3;
  if (scales.type != Type::bits8 && (format == ScaleFormat::e8m0 || scales.type != own)) {
    refuse(operation, "the scales have type ", name_of(scales.type), "; the format needs ",
           format == ScaleFormat::e8m0 ? "e8m0" : name_of(own), ", or its bytes");
  }
  if (!are_floats || scales.type == own) return scales;
  const int last = scales.rank - 1;
  std::int64_t offsets = reinterpret_cast<std::intptr_t>(scales.data);
  for (int axis = 0; axis < last; ++axis) {
    offsets |= byte_stride(scales, axis);
    scales.stride[axis] /= 4;
  }
  if (scales.extent[last] % 4 != 0 ||
      (!is_empty(scales) && (scales.stride[last] != 1 || offsets % 4 != 0))) {
    refuse(operation, "the scales are bytes, so their last axis needs 4 for each float32, ",
           "contiguous and aligned to 4");
  }
  scales.extent[last] /= 4;
  scales.type = own;
  return scales;
}

/// As [pages, page_size / y, y, heads, groups].
Array arranged_scales(const char* operation, PageOrder order, const Array& scales) {
  const bool heads_are_last = order == PageOrder::nhd;
  const int slots = heads_are_last ? 1 : 2;
  const bool is_split = scales.rank == 5;
  return arrange(
      operation, scales,
      {0, is_split ? slots : kAbsent, is_split ? slots + 1 : slots,
       heads_are_last ? (is_split ? 3 : 2) : 1, scales.rank > 3 ? scales.rank - 1 : kAbsent});
}

void require_swizzlable(const char* operation, const Array& scales) {
  const std::int64_t groups = scales.extent[4];
  const bool has_rows = (groups == 1 || scales.stride[4] == 1) &&
                        (scales.stride[2] == groups || groups % kSwizzledSlots == 0);
  if (scales.extent[1] != 1 || scales.extent[2] % kSwizzledSlots != 0 ||
      !(has_rows || is_empty(scales))) {
    refuse(operation, "swizzled scales need a page size that is a multiple of ", kSwizzledSlots,
           ", and contiguous groups. Unless a head's slots are contiguous too, as in hnd_pages, ",
           "it needs a multiple of ", kSwizzledSlots, " groups");
  }
}

void require_whole_groups(const char* operation, const PageLayout& layout) {
  const auto& [bytes, global_scale, scales, format, hadamard] = layout;
  const std::int64_t width = width_of(layout);
  const std::int64_t halves = format.bfloat16_channels;
  if (width <= halves) {
    refuse(operation, "a head has ", bytes.extent[3] * bytes.extent[4],
           " bytes, which leave no channel to quantise");
  }
  if (width % format.group_width != 0 || halves % format.group_width != 0) {
    refuse(operation, "a head has ", width, " channels, ", halves,
           " of them in bfloat16; both need to be multiples of the group's width, ",
           format.group_width, ", which group_width sets");
  }
  if (format.element == ElementFormat::e2m1 && format.group_width % 2 != 0) {
    refuse(operation, "a group has ", format.group_width, " channels; e2m1 needs an even number");
  }
  const bool is_contiguous = bytes.extent[3] == 1 && bytes.stride[4] == 1;
  if (halves > 0 && !is_empty(bytes) && !(is_contiguous && alignment_of(layout) >= 2)) {
    refuse(operation, "a head with channels in bfloat16 needs to be contiguous and aligned to 2");
  }
  const auto& has = scales.extent;
  if (has[0] != bytes.extent[0] || has[1] * has[2] != bytes.extent[1] ||
      has[3] != bytes.extent[2] || has[4] != width / format.group_width) {
    refuse(operation, "the scales are for ", has[0], " pages, ", has[1] * has[2], " slots, ",
           has[3], " heads and ", has[4], " groups; the elements need ", bytes.extent[0], ", ",
           bytes.extent[1], ", ", bytes.extent[2], " and ", width / format.group_width);
  }
}

std::int64_t element_bytes(const GroupFormat& format, std::int64_t width) {
  const std::int64_t quantised = width - format.bfloat16_channels;
  return quantised / (format.element == ElementFormat::e2m1 ? 2 : 1) + 2 * format.bfloat16_channels;
}

}  // namespace

std::int64_t width_of(const PageLayout& layout) {
  const std::int64_t stored = layout.array.extent[3] * layout.array.extent[4];
  if (!layout.group_scales.is_given()) return stored;
  const std::int64_t halves = layout.format.bfloat16_channels;
  return (stored - 2 * halves) * (layout.format.element == ElementFormat::e2m1 ? 2 : 1) + halves;
}

std::int64_t alignment_of(const PageLayout& layout) {
  const Array& bytes = layout.array;
  const std::int64_t offsets = reinterpret_cast<std::intptr_t>(bytes.data) | byte_stride(bytes, 0) |
                               byte_stride(bytes, 1) | byte_stride(bytes, 2) |
                               (bytes.extent[4] - 2 * layout.format.bfloat16_channels) | 16;
  return offsets & -offsets;
}

PageLayout grouped_layout(const char* operation, PageOrder order, const Quantised& pages) {
  const auto& [elements, scales, format] = pages;
  require_valid(operation, format);
  if (scales.array.rank < 3) {
    refuse(operation, "the scales have rank ", scales.array.rank, "; they need 3, 4 or 5");
  }
  if (scales.scale.is_given() && format.scale != ScaleFormat::e4m3) {
    refuse(operation, "there is a global scale, which needs a format whose scales are e4m3");
  }
  PageLayout layout{
      arrange(operation, as_bytes(operation, elements, format), axes_of(order)), scales.scale,
      arranged_scales(operation, order, typed_scales(operation, scales.array, format.scale)),
      format};
  if (format.group_width == 0) {
    layout.format.group_width = width_of(layout) - format.bfloat16_channels;
  }
  require_whole_groups(operation, layout);
  if (format.swizzled) require_swizzlable(operation, layout.group_scales);
  return layout;
}

PageLayout page_layout(PageOrder order, const Quantised& pages) {
  return grouped_layout(name_of(order), order, pages);
}

PageLayout entry_layout(const char* operation, const Array& entries, const EntryFormat& format) {
  const auto& [groups, width, scales_apart] = format;
  require_valid(operation, groups);
  if (width < 1 || width > kWidestExtendedHead) {
    refuse(operation, "the format's width is ", width, "; it needs from 1 to ",
           kWidestExtendedHead);
  }
  const std::int64_t elements = element_bytes(groups, width);
  const std::int64_t scales = (groups.group_width == 0 ? 1 : width / groups.group_width) *
                              (groups.scale == ScaleFormat::float32 ? 4 : 1);
  if (entries.rank != 3 || entries.extent[2] != elements + scales) {
    refuse(operation, "the cache has rank ", entries.rank, " and entries of ", entries.extent[2],
           "; the format needs [pages, page_size, ", elements + scales, "] bytes");
  }
  Array bytes = as_bytes(operation, entries, groups);
  const std::int64_t page_size = bytes.extent[1];
  if (scales_apart && !is_empty(bytes) &&
      (bytes.stride[2] != 1 || (page_size > 1 && bytes.stride[1] != bytes.extent[2]))) {
    refuse(operation,
           "the format keeps a page's scales apart, so each page needs to be contiguous");
  }
  bytes.rank = 4;
  bytes.extent = {bytes.extent[0], page_size, 1, bytes.extent[2]};
  bytes.stride = {bytes.stride[0], bytes.stride[1], 0, bytes.stride[2]};
  Quantised parts{slice(bytes, 3, 0, elements), {slice(bytes, 3, elements, scales), {}}, groups};
  if (scales_apart && !is_empty(bytes)) {
    parts.elements.stride[1] = elements;
    parts.scales.array.stride[1] = scales;
    parts.scales.array.data = static_cast<char*>(bytes.data) + page_size * elements;
  }
  return grouped_layout(operation, PageOrder::nhd, parts);
}

CacheLayout entry_cache_layout(const Array& entries, const EntryFormat& format) {
  return {.keys = entry_layout("ropewalk::entry_cache", entries, format), .has_values = false};
}

}  // namespace ropewalk::detail
