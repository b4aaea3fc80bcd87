#pragma once

#include <concepts>
#include <cstdint>

#include "ropewalk/device/cache.hpp"

// Where a token belongs. A Slot serves both the keys and the values of its cache.
namespace ropewalk::device {

/// From an entry of a slot mapping. A negative one is padding.
template <class T, std::integral Index>
KOKKOS_FUNCTION Slot slot_at(const CacheRows<T>& rows, Index index) {
  const detail::CacheSide& side = detail::Access::description(rows);
  const auto number = static_cast<std::int64_t>(index);
  detail::require(detail::is_less(index, side.pages * side.page_size),
                  "ropewalk::device::slot_at: the slot is outside the cache");
  return number < 0 ? Slot{} : side.paging.slot_of(number);
}

/// Of the token at `place` in a sequence, counted from 0. `table` is [sequences, pages per
/// sequence], and a negative page in it is padding.
template <class T, detail::IsView BlockTable>
KOKKOS_FUNCTION Slot slot_at(const CacheRows<T>& rows, const BlockTable& table,
                             std::int64_t sequence, std::int64_t place) {
  static_assert(
      detail::kRankOf<BlockTable> == 2 && std::is_integral_v<typename BlockTable::value_type>,
      "ropewalk: a block table must be integers of rank 2");
  const detail::CacheSide& side = detail::Access::description(rows);
  detail::require(
      static_cast<std::uint64_t>(sequence) < table.extent(0) &&
          static_cast<std::uint64_t>(place) <
              table.extent(1) * static_cast<std::uint64_t>(side.page_size),
      "ropewalk::device::slot_at: the sequence or the place is outside the block table");
  const Slot logical = side.paging.slot_of(place);
  const auto page = table(sequence, logical.page);
  detail::require(detail::is_less(page, side.pages),
                  "ropewalk::device::slot_at: the page is outside the cache");
  return {static_cast<std::int64_t>(page), logical.offset};
}

/// The same from FlashInfer's page lists.
template <class T, detail::IsView Indptr, detail::IsView Indices>
KOKKOS_FUNCTION Slot slot_at(const CacheRows<T>& rows, const Indptr& indptr, const Indices& indices,
                             std::int64_t sequence, std::int64_t place) {
  const detail::CacheSide& side = detail::Access::description(rows);
  detail::require(sequence >= 0 && sequence + 1 < indptr.extent_int(0) && place >= 0,
                  "ropewalk::device::slot_at: the sequence or the place is outside the page lists");
  const Slot logical = side.paging.slot_of(place);
  const auto begin = static_cast<std::int64_t>(indptr(sequence));
  const auto end = static_cast<std::int64_t>(indptr(sequence + 1));
  detail::require(
      begin >= 0 && begin <= end && end <= indices.extent_int(0) && logical.page < end - begin,
      "ropewalk::device::slot_at: the sequence or the place is outside the page lists");
  const auto page = indices(begin + logical.page);
  detail::require(detail::is_less(page, side.pages),
                  "ropewalk::device::slot_at: the page is outside the cache");
  return {static_cast<std::int64_t>(page), logical.offset};
}

}  // namespace ropewalk::device
