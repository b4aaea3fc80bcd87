#pragma once

#include <cstdint>

#include "ropewalk/detail/cache_side.hpp"
#include "ropewalk/detail/device_support.hpp"
#include "ropewalk/paged_cache.hpp"

namespace ropewalk {
namespace device {

/// A place in a cache: `page` and `offset`. It is padding if is_padding(). See slots.hpp.
using Slot = detail::BasicSlot<std::int64_t>;

/// The keys or the values of a cache in any layout and encoding, as rows of T. A kernel captures it
/// by value. Like a View, it shares the cache's memory and keeps it alive.
template <class T>
class CacheRows {
 public:
  [[nodiscard]] KOKKOS_FUNCTION std::int64_t heads() const { return description_.heads; }
  [[nodiscard]] KOKKOS_FUNCTION std::int64_t width() const { return description_.width; }

 private:
  friend struct detail::Access;
  detail::CacheSide description_;
  detail::Allocations allocations_;
};

/// These two are called on the host, for kernels that will run on `exec`. They throw Error unless
/// the cache holds T or fp8, or a 16-bit type if T is float.
template <class T, class Exec, class Space>
CacheRows<T> keys_of(const Exec& exec, const PagedCache<Space>& cache) {
  return detail::make_reference<CacheRows<T>>(
      detail::cache_side(detail::instance_of(exec), detail::description_for<Exec>(cache), true,
                         detail::type_of<T>()),
      cache);
}

template <class T, class Exec, class Space>
CacheRows<T> values_of(const Exec& exec, const PagedCache<Space>& cache) {
  return detail::make_reference<CacheRows<T>>(
      detail::cache_side(detail::instance_of(exec), detail::description_for<Exec>(cache), false,
                         detail::type_of<T>()),
      cache);
}

}  // namespace device

namespace detail {

/// Calls visit(group, its first channel in the row) for each group of a head, between barriers.
template <class Member, class T, class Row, class Visit>
KOKKOS_FUNCTION void for_each_group(const Member& member, const device::CacheRows<T>& rows,
                                    const device::Slot& slot, std::int64_t head, const Row& row,
                                    const Visit& visit) {
  static_assert(
      kIsHead<Row> && std::is_same_v<typename Row::non_const_value_type, T>,
      "ropewalk: a row must be a floating-point View of rank 1, with the type of its CacheRows");
  const CacheSide& side = Access::description(rows);
  require(row.extent(0) == side.width,
          "ropewalk::device: the row's length is not the cache's width");
  require(head >= 0 && head < side.heads, "ropewalk::device: the cache has no such head");
  require(slot.page < side.pages && slot.offset >= 0 && slot.offset < side.page_size,
          "ropewalk::device: the slot is outside the cache");
  member.team_barrier();
  auto group = static_cast<std::uint32_t>(head);
  for (std::uint32_t first = 0; first < side.width && !slot.is_padding();
       first += side.group_width) {
    visit(group++, first);
  }
  member.team_barrier();
}

KOKKOS_INLINE_FUNCTION float* scale_of(const CacheSide& side, const device::Slot& slot,
                                       std::uint32_t group) {
  const auto& scales = side.encoding.scales;
  return scales.data == nullptr ? nullptr : scales[slot.page][slot.offset].from(group).data;
}

}  // namespace detail

namespace device {

/// Fills `row` with one head of a slot, dequantising fp8. For padding it is left as it is.
template <class Member, class T, detail::IsView Row>
KOKKOS_FUNCTION void read_row(const Member& member, const CacheRows<T>& rows, const Slot& slot,
                              std::int64_t head, const Row& row) {
  using namespace detail;
  using E = ElementOf<Row>;
  const CacheSide& side = Access::description(rows);
  for_each_group(member, rows, slot, head, row, [&](std::uint32_t group, std::uint32_t first) {
    const float* stored_scale = scale_of(side, slot, group);
    const float scale = stored_scale == nullptr ? side.encoding.scale : *stored_scale;
    share_out(member, side.group_width, [&](std::uint32_t channel) {
      const auto place = side.groups.from(slot, group, channel);
      const Type format = side.encoding.format;
      if (format == Type::none) {
        return set_bits(row, first + channel, load_elements<1>(place.as<const E>()));
      }
      visit_stored<E>(format, [&]<class Stored>(Stored stored) {
        const auto bits = load_elements<1>(place.template as<const Stored>());
        set_bits(row, first + channel, decode<E, 1>(stored, {bits, bits}, format, scale).first);
      });
    });
  });
}

template <class T, detail::IsView Row>
KOKKOS_FUNCTION void read_row(const CacheRows<T>& rows, const Slot& slot, std::int64_t head,
                              const Row& row) {
  read_row(detail::Alone{}, rows, slot, head, row);
}

/// Stores `row` as one head of a slot, quantising it for fp8. For padding nothing is stored.
template <class Member, class T, detail::IsView Row>
KOKKOS_FUNCTION void write_row(const Member& member, const CacheRows<T>& rows, const Slot& slot,
                               std::int64_t head, const Row& row) {
  using namespace detail;
  using E = ElementOf<Row>;
  const CacheSide& side = Access::description(rows);
  for_each_group(member, rows, slot, head, row, [&](std::uint32_t group, std::uint32_t first) {
    float* stored_scale = scale_of(side, slot, group);
    float scale = side.encoding.scale;
    if (side.encoding.scale_per_slot) {
      float largest = 0;
      for (std::uint32_t channel = first; channel < first + side.group_width; ++channel) {
        largest = larger_magnitude(largest, largest_magnitude(widen<E>(bits_at(row, channel))));
      }
      scale = fitting_scale(largest, side.encoding.power_of_two_scales);
    } else if (stored_scale != nullptr) {
      scale = *stored_scale;
    }
    share_out(member, side.group_width, [&](std::uint32_t channel) {
      const auto place = side.groups.from(slot, group, channel);
      const auto bits = bits_at(row, first + channel);
      const Type format = side.encoding.format;
      if (format == Type::none) return store_elements<1>(place.as<E>(), bits);
      visit_stored<E>(format, [&]<class Stored>(Stored stored) {
        store_elements<1>(place.template as<Stored>(),
                          encode<E, 1>(stored, {bits, bits}, format, scale).first);
      });
      if (side.encoding.scale_per_slot && channel == 0) *stored_scale = scale;
    });
  });
}

template <class T, detail::IsView Row>
KOKKOS_FUNCTION void write_row(const CacheRows<T>& rows, const Slot& slot, std::int64_t head,
                               const Row& row) {
  write_row(detail::Alone{}, rows, slot, head, row);
}

}  // namespace device
}  // namespace ropewalk
