#include <algorithm>
#include <cfloat>
#include <cstdint>

#include "checks/arrays.hpp"
#include "operations/cache_layouts.hpp"
#include "operations/call.hpp"

namespace ropewalk::detail {
namespace {

PagedView<void> paged_view_of(const PageLayout& layout) {
  const Array& array = layout.array;
  // A cache without pages has no memory, but every token of its tensor must still be padding.
  static char no_pages = 0;
  return {{array.extent[0] == 0 ? &no_pages : array.data,
           {byte_stride(array, 0), byte_stride(array, 1), byte_stride(array, 2),
            byte_stride(array, 4)}},
          {Divisor(static_cast<std::uint32_t>(array.extent[4])), byte_stride(array, 3)}};
}

GroupRule rule_of(const GroupFormat& format) {
  // In the order of ElementFormat.
  constexpr float largest[] = {448, 57344, 240, 57344, 127, 6};
  const bool is_e4m3 = format.scale == ScaleFormat::e4m3;
  const bool is_power_of_two = format.power_of_two || format.scale == ScaleFormat::e8m0;
  return {.largest_element = largest[static_cast<int>(format.element)],
          .least_scale = std::max(is_e4m3 ? 0 : FLT_MIN, format.least_scale),
          .element = format.element,
          .scale = format.scale,
          .power_of_two = is_power_of_two,
          // A power of two's reciprocal is exact, and quicker.
          .by_reciprocal = format.by_reciprocal || (is_power_of_two && !is_e4m3),
          .ties_away = format.ties_away,
          .four_over_six = format.four_over_six};
}

/// Scale j of slot o is number 4 groups (o / 4) + 4 j + o % 4 of its head's [page_size, groups].
void swizzle(Groups<>& groups, const Array& scales) {
  const std::int64_t size = size_of(scales.type);
  auto& [page, outer, inner, head, group] = groups.scales.byte_strides;
  groups.y = Divisor(kSwizzledSlots);
  groups.gap_bytes = inner - scales.extent[4] * size;
  if (groups.gap_bytes != 0 && !is_empty(scales))
    groups.run = Divisor(static_cast<std::uint32_t>(scales.extent[4] / kSwizzledSlots));
  outer = kSwizzledSlots * inner;
  inner = size;
  group = kSwizzledSlots * size;
}

}  // namespace

TensorBuilder& TensorBuilder::cache(const char* name, const PageLayout& pages) {
  if (tensor_.is_encoded() || tensor_.has_cache()) {
    check_.refuse(operand_.name,
                  " goes both to a cache and into fp8 or a format; its output needs the type ",
                  name_of(operand_.array.type));
  }
  use_pages({name, pages.array}, pages);
  check_.writes({name, pages.array});
  if (pages.group_scales.is_given()) check_.writes({"the View of its scales", pages.group_scales});
  return *this;
}

TensorBuilder& TensorBuilder::fill_from(const char* name, const PageLayout& pages) {
  use_pages({name, pages.array}, pages);
  check_.reads({name, pages.array});
  if (pages.group_scales.is_given()) check_.reads({"the View of its scales", pages.group_scales});
  return *this;
}

void TensorBuilder::use_pages(Argument pages, const PageLayout& layout) {
  const Array& array = pages.array;
  if (!array.is_given()) {
    check_.refuse("the cache holds keys alone; for ", operand_.name, " it needs values too");
  }
  require_shape_of_operand(pages, array.extent[2], width_of(layout));
  if (layout.group_scales.is_given()) {
    use_groups(pages.name, layout);
  } else if (operand_.array.type == Type::float32 && is_half(array.type)) {
    if (layout.scale.is_given()) check_.refuse(pages.name, " has a scale, which only fp8 takes");
    tensor_.encoding.format = array.type;
  } else {
    use_encoding(pages, layout.scale);
  }
  transform(layout.hadamard);
  if (tensor_.head.width > 0) tensor_.cache = paged_view_of(layout);
}

void TensorBuilder::use_groups(const char* name, const PageLayout& layout) {
  if (!is_activation(operand_.array.type)) {
    check_.refuse(operand_.name, " has type ", name_of(operand_.array.type), "; ", name,
                  " chooses its own scales, so it needs float16, bfloat16, float32 or float64");
  }
  if (layout.array.extent[1] > INT32_MAX) {
    check_.refuse(name, " has ", layout.array.extent[1], " slots in a page; it needs at most ",
                  INT32_MAX);
  }
  use_scale(name, layout.scale);
  const GroupFormat& format = layout.format;
  const std::int64_t y = std::max<std::int64_t>(layout.group_scales.extent[2], 1);
  tensor_.groups = {strided_view_of<void, 5>(layout.group_scales),
                    Divisor(static_cast<std::uint32_t>(y)),
                    Divisor(static_cast<std::uint32_t>(format.group_width)),
                    static_cast<std::uint32_t>(tensor_.head.width - format.bfloat16_channels),
                    static_cast<std::uint32_t>(alignment_of(layout)),
                    rule_of(format)};
  if (format.swizzled) swizzle(tensor_.groups, layout.group_scales);
}

}  // namespace ropewalk::detail
