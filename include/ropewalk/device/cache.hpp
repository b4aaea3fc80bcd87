#pragma once

#include <cstdint>
#include <type_traits>

#include "ropewalk/detail/cache_reader.hpp"
#include "ropewalk/detail/device_support.hpp"
#include "ropewalk/paged_cache.hpp"

namespace ropewalk {
namespace device {

/// A place in a cache: `page` and `offset`. It is padding if is_padding(). See slots.hpp.
using Slot = detail::BasicSlot<std::int64_t>;

/// The keys or the values of a cache in any layout and encoding, as rows of T. A kernel captures it
/// by value. Like a View, it shares the cache's memory and keeps it alive, and with a const T it
/// can only be read.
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

}  // namespace device

namespace detail {

template <class T, class Exec, class Space, bool IsWritable>
auto rows_of(const Exec& exec, const PagedCache<Space, IsWritable>& cache, bool is_keys) {
  return make_reference<device::CacheRows<std::conditional_t<IsWritable, T, const T>>>(
      cache_side(instance_of(exec), description_for<Exec>(cache), is_keys,
                 type_of<std::remove_const_t<T>>()),
      cache);
}

KOKKOS_FORCEINLINE_FUNCTION void require_head(const CacheSide& side, const device::Slot& slot,
                                              std::int64_t head) {
  require(head >= 0 && head < side.heads, "ropewalk::device: the cache has no such head");
  require(slot.page < side.pages && slot.offset >= 0 && slot.offset < side.page_size,
          "ropewalk::device: the slot is outside the cache");
}

/// Calls visit() between barriers, unless for padding.
template <class Member, class T, class Row, class Visit>
KOKKOS_FUNCTION void visit_head(const Member& member, const device::CacheRows<T>& rows,
                                const device::Slot& slot, std::int64_t head, const Row& row,
                                const Visit& visit) {
  static_assert(
      kIsHead<Row> && std::is_same_v<typename Row::const_value_type, const T>,
      "ropewalk: a row must be a floating-point View of rank 1, with the type of its CacheRows");
  const CacheSide& side = Access::description(rows);
  require(row.extent(0) == side.width,
          "ropewalk::device: the row's length is not the cache's width");
  require_head(side, slot, head);
  member.team_barrier();
  if (!slot.is_padding()) visit();
  member.team_barrier();
}

}  // namespace detail

namespace device {

/// These two are called on the host, for kernels that will run on `exec`. They throw Error unless
/// the cache holds T, is quantised, or holds a 16-bit type if T is float.
template <class T, class Exec, class Space, bool IsWritable>
auto keys_of(const Exec& exec, const PagedCache<Space, IsWritable>& cache) {
  return detail::rows_of<T>(exec, cache, true);
}

template <class T, class Exec, class Space, bool IsWritable>
auto values_of(const Exec& exec, const PagedCache<Space, IsWritable>& cache) {
  return detail::rows_of<T>(exec, cache, false);
}

/// The N channels of a head from `first` on, dequantised, or zeros for padding. N is a power of
/// two that divides `first`. The calling thread reads them alone, with the widest loads it can.
template <int N, class T>
KOKKOS_FORCEINLINE_FUNCTION Kokkos::Array<std::remove_const_t<T>, N> read_pack(
    const CacheRows<T>& rows, const Slot& slot, std::int64_t head, std::int64_t first) {
  using namespace detail;
  using Values = Kokkos::Array<std::remove_const_t<T>, N>;
  static_assert(N > 0 && (N & (N - 1)) == 0, "ropewalk: a pack must be a power of two");
  const CacheSide& side = Access::description(rows);
  require_head(side, slot, head);
  require(first >= 0 && first % N == 0 && first <= std::int64_t{side.width} - N,
          "ropewalk::device::read_pack: the pack is outside the head, or not at a multiple of N");
  if (slot.is_padding()) return {};
  if constexpr (ROPEWALK_ON_GPU) {
    return bit_cast<Values>(read_channels<ElementOf<Kokkos::View<T*>>, N>(side, slot, head, first));
  } else {
    Values values;
    read_channels<std::remove_const_t<T>>(side, slot, head, first, N, {values.data(), {sizeof(T)}});
    return values;
  }
}

/// Fills `row` with one head of a slot, dequantised. For padding it is left as it is.
template <class Member, class T, detail::IsView Row>
KOKKOS_FUNCTION void read_row(const Member& member, const CacheRows<T>& rows, const Slot& slot,
                              std::int64_t head, const Row& row) {
  using namespace detail;
  static_assert(ViewAdapter<Row>::kIsWritable, "ropewalk: an output must not be a View of const");
  const CacheSide& side = Access::description(rows);
  visit_head(member, rows, slot, head, row, [&] {
    if constexpr (ROPEWALK_ON_GPU) {
      share_out(member, side.width, [&](std::uint32_t channel) {
        set_bits(row, channel, read_channels<ElementOf<Row>, 1>(side, slot, head, channel));
      });
    } else {
      share_out(member, 1, [&](std::uint32_t /*all of it*/) {
        const auto stride = static_cast<std::int64_t>(row.stride(0) * sizeof(T));
        read_channels<std::remove_const_t<T>>(side, slot, head, 0, side.width,
                                              {row.data(), {stride}});
      });
    }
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
  static_assert(!std::is_const_v<T>, "ropewalk: these rows are const, so they cannot be written");
  const CacheSide& side = Access::description(rows);
  visit_head(member, rows, slot, head, row, [&] {
    if (side.groups) {
      return share_out(member, side.width / side.groups.width.value(), [&](std::uint32_t group) {
        visit_groups(side, slot, head, [&](const auto& stored, const GroupRule& /*rule*/) {
          stored.template store_group<1>(
              group, [&](std::uint32_t channel) { return as_floats<E>(bits_at(row, channel)); });
        });
      });
    }
    const float scale = given_scale(side, head);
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
