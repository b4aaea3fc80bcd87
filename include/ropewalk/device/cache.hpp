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
  detail::Allocations<6> allocations_;
};

/// These two are called on the host, for kernels that will run on `exec`. They throw Error unless
/// the cache holds T, is quantised, or holds a 16-bit type if T is float.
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

/// Calls visit(the scale that the caller gave for the head) between barriers, unless for padding.
template <class Member, class T, class Row, class Visit>
KOKKOS_FUNCTION void visit_head(const Member& member, const device::CacheRows<T>& rows,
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
  const auto& scales = side.encoding.scales;
  if (!slot.is_padding())
    visit(scales.data == nullptr ? side.encoding.scale : *scales.from(head).data);
  member.team_barrier();
}

/// Calls visit(the head), which refers to a copy of the groups. With a reference into a kernel's
/// arguments, nvcc would have each thread copy them all.
template <class Visit>
KOKKOS_FORCEINLINE_FUNCTION void visit_groups(const CacheSide& side, const device::Slot& slot,
                                              std::int64_t head, float global_scale,
                                              const Visit& visit) {
  const Groups<> groups = side.groups;
  visit(GroupedHead<std::int64_t, false>(groups, groups.rule, side.elements.as<std::uint8_t>(),
                                         slot, static_cast<std::uint32_t>(head), global_scale));
}

}  // namespace detail

namespace device {

/// Fills `row` with one head of a slot, dequantised. For padding it is left as it is.
template <class Member, class T, detail::IsView Row>
KOKKOS_FUNCTION void read_row(const Member& member, const CacheRows<T>& rows, const Slot& slot,
                              std::int64_t head, const Row& row) {
  using namespace detail;
  using E = ElementOf<Row>;
  const CacheSide& side = Access::description(rows);
  visit_head(member, rows, slot, head, row, [&](float scale) {
    share_out(member, side.width, [&](std::uint32_t channel) {
      if (side.groups) {
        return visit_groups(side, slot, head, scale, [&](const auto& stored) {
          set_bits(row, channel, stored.template load<E, 1>(channel));
        });
      }
      const auto place = side.elements.from(slot, head, channel);
      const Type format = side.encoding.format;
      if (format == Type::none) {
        return set_bits(row, channel, load_elements<1>(place.as<const E>()));
      }
      visit_stored<E>(format, [&]<class Stored>(Stored stored) {
        const auto bits = load_elements<1>(place.template as<const Stored>());
        set_bits(row, channel, decode<E, 1>(stored, {bits, bits}, format, scale).first);
      });
    });
  });
}

template <class T, detail::IsView Row>
KOKKOS_FUNCTION void read_row(const CacheRows<T>& rows, const Slot& slot, std::int64_t head,
                              const Row& row) {
  read_row(detail::Alone{}, rows, slot, head, row);
}

/// Stores `row` as one head of a slot, quantised if the cache is. For padding nothing is stored.
template <class Member, class T, detail::IsView Row>
KOKKOS_FUNCTION void write_row(const Member& member, const CacheRows<T>& rows, const Slot& slot,
                               std::int64_t head, const Row& row) {
  using namespace detail;
  using E = ElementOf<Row>;
  const CacheSide& side = Access::description(rows);
  visit_head(member, rows, slot, head, row, [&](float scale) {
    if (side.groups) {
      return share_out(member, side.width / side.groups.width.value(), [&](std::uint32_t group) {
        visit_groups(side, slot, head, scale, [&](const auto& stored) {
          stored.template store_group<1>(
              group, [&](std::uint32_t channel) { return as_floats<E>(bits_at(row, channel)); });
        });
      });
    }
    share_out(member, side.width, [&](std::uint32_t channel) {
      const auto place = side.elements.from(slot, head, channel);
      const auto bits = bits_at(row, channel);
      const Type format = side.encoding.format;
      if (format == Type::none) return store_elements<1>(place.as<E>(), bits);
      visit_stored<E>(format, [&]<class Stored>(Stored stored) {
        store_elements<1>(place.template as<Stored>(),
                          encode<E, 1>(stored, {bits, bits}, format, scale).first);
      });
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
