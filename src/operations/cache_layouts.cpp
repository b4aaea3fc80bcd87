#include "operations/cache_layouts.hpp"

#include <cstdint>

#include "checks/arrays.hpp"
#include "plan/refuse.hpp"

namespace ropewalk::detail {
namespace {

constexpr Axes kOneHead{0, 1, kAbsent, kAbsent, 2};

/// `count` values of `type` from byte `first` of each entry.
Array field_of(const Array& entries, std::int64_t first, std::int64_t count, Type type) {
  Array field = slice(entries, 2, first, count);
  field.type = type;
  field.stride = {entries.stride[0] / size_of(type), entries.stride[1] / size_of(type), 1};
  return field;
}

}  // namespace

Axes axes_of(PageOrder order) {
  switch (order) {
    case PageOrder::nhd: return {0, 1, 2, kAbsent, 3};
    case PageOrder::hnd: return {0, 2, 1, kAbsent, 3};
    case PageOrder::x_packed: return {0, 3, 1, 2, 4};
    default: return {0, 3, 1, kAbsent, 2};
  }
}

const char* name_of(PageOrder order) {
  switch (order) {
    case PageOrder::nhd: return "ropewalk::nhd_pages";
    case PageOrder::hnd: return "ropewalk::hnd_pages";
    case PageOrder::x_packed: return "ropewalk::x_packed_pages";
    default: return "ropewalk::transposed_pages";
  }
}

Array arrange(const char* operation, const Array& view, const Axes& axes) {
  Array array = view;
  array.rank = kMaxRank;
  int rank = 0;
  for (int axis = 0; axis < kMaxRank; ++axis) {
    const int from = axes[axis];
    array.extent[axis] = from == kAbsent ? 1 : view.extent[from];
    array.stride[axis] = from == kAbsent ? 0 : view.stride[from];
    rank += from == kAbsent ? 0 : 1;
  }
  if (view.rank != rank) refuse(operation, "the cache has rank ", view.rank, "; it needs ", rank);
  return array;
}

PageLayout page_layout(PageOrder order, const Output& pages) {
  return {arrange(name_of(order), pages.array, axes_of(order)), pages.scale, {}};
}

CacheLayout mla_cache_layout(const Output& entries, std::int64_t latent_width) {
  const char* operation = "ropewalk::mla_cache";
  const Array array = arrange(operation, entries.array, kOneHead);
  const std::int64_t width = array.extent[4];
  if (latent_width < 0 || latent_width > width) {
    refuse(operation, "latent_width is ", latent_width, "; it needs to be from 0 to ", width,
           ", the width of an entry");
  }
  return {{slice(array, 4, latent_width, width - latent_width), entries.scale, {}},
          {slice(array, 4, 0, latent_width), entries.scale, {}}};
}

CacheLayout deepseek_fp8_cache_layout(const Array& entries, Type key_type,
                                      bool power_of_two_scales) {
  constexpr std::int64_t rope = 64;
  constexpr std::int64_t rope_start = 528;
  constexpr std::int64_t entry_bytes = rope_start + rope * 2;

  const char* operation = "ropewalk::deepseek_fp8_cache";
  if (!is_half(key_type)) {
    refuse(operation, "the key type is ", name_of(key_type), "; it needs float16 or bfloat16");
  }
  if (entries.rank != 3 || size_of(entries.type) != 1 || entries.extent[2] != entry_bytes) {
    refuse(operation, "the cache has rank ", entries.rank, " and entries of ", entries.extent[2],
           " ", name_of(entries.type), "; it needs [pages, page_size, ", entry_bytes, "] bytes");
  }
  if (entries.type == Type::float8_e4m3fnuz || entries.type == Type::float8_e5m2fnuz) {
    refuse(operation, "the cache is ", name_of(entries.type),
           ", but an entry holds e4m3; it needs bytes or float8_e4m3");
  }
  const std::int64_t offsets = reinterpret_cast<std::intptr_t>(entries.data) |
                               byte_stride(entries, 0) | byte_stride(entries, 1);
  if (!is_empty(entries) && (entries.stride[2] != 1 || offsets % 4 != 0)) {
    refuse(operation, "the cache has strides ", entries.stride[0], ", ", entries.stride[1], ", ",
           entries.stride[2], " at ", entries.data,
           "; each entry needs to be contiguous, as in LayoutRight, and aligned to 4 bytes");
  }
  EntryFormat format = formats::deepseek_v32_no_rope;
  if (!power_of_two_scales) format.groups = {.group_width = format.groups.group_width};
  Array latents = slice(entries, 2, 0, rope_start);
  latents.type = Type::bits8;
  return {{arrange(operation, field_of(entries, rope_start, rope, key_type), kOneHead), {}, {}},
          entry_layout(operation, latents, format)};
}

}  // namespace ropewalk::detail
