#pragma once

#include <cstdint>

#include "blocks/slot.hpp"
#include "blocks/unit.hpp"
#include "primitives/memory.hpp"

// Moving a unit between memory and registers. E is the element type as it is stored.
namespace ropewalk::detail {

/// One head of one token.
struct Row {
  std::int64_t token;
  std::uint32_t head;
  Slot slot;
};

ROPEWALK_FUNCTION char* start_of(const Rows& rows, const Row& row) {
  return rows.data + row.token * rows.token_stride + row.head * rows.head_stride;
}

ROPEWALK_FUNCTION std::int64_t entry_offset(const CacheRows& cache, const Slot& slot) {
  return slot.page * cache.page_stride + slot.offset * cache.offset_stride;
}

template <class E, int N>
ROPEWALK_FUNCTION char* address_of(const Rows& rows, const Row& row, std::uint32_t channel) {
  return start_of(rows, row) + channel * (N == 1 ? rows.channel_stride : std::int64_t{sizeof(E)});
}

template <class E, Features F>
ROPEWALK_FUNCTION char* address_of(const CacheRows& cache, const Row& row, std::uint32_t channel) {
  char* start = cache.data + entry_offset(cache, row.slot) + row.head * cache.head_stride;
  if constexpr (has(F, kScatter)) {
    const auto [chunk, within] = cache.x.divide(channel);
    return start + chunk * cache.chunk_stride + within * cache.channel_stride;
  } else {
    return start + channel * sizeof(E);
  }
}

template <class E, int N, Features F>
ROPEWALK_FUNCTION bool is_scattered(const CacheRows& cache) {
  return N > 1 && has(F, kScatter) && cache.channel_stride != sizeof(E);
}

template <class E, int N, Features F>
ROPEWALK_FUNCTION Two<Bits<E, N>> load(const Rows& rows, const Row& row, const Unit& unit) {
  Two<Bits<E, N>> bits{};
  load_once(bits.first, address_of<E, N>(rows, row, unit.first));
  if (unit.has_second) load_once(bits.second, address_of<E, N>(rows, row, unit.second));
  return bits;
}

template <class E, int N, Features F>
ROPEWALK_FUNCTION void store(const Rows& rows, const Row& row, const Unit& unit,
                             const Two<Bits<E, N>>& bits) {
  store_once(address_of<E, N>(rows, row, unit.first), bits.first);
  if (unit.has_second) store_once(address_of<E, N>(rows, row, unit.second), bits.second);
}

template <class E, int N, Features F>
ROPEWALK_FUNCTION Two<Bits<E, N>> load(const CacheRows& cache, const Row& row, const Unit& unit) {
  const auto load_pack = [&](std::uint32_t channel) {
    const char* address = address_of<E, F>(cache, row, channel);
    if (is_scattered<E, N, F>(cache)) return load_strided<E, N>(address, cache.channel_stride);
    Bits<E, N> bits;
    load_once(bits, address);
    return bits;
  };
  return {load_pack(unit.first), unit.has_second ? load_pack(unit.second) : Bits<E, N>{}};
}

template <class E, int N, Features F>
ROPEWALK_FUNCTION void store(const CacheRows& cache, const Row& row, const Unit& unit,
                             const Two<Bits<E, N>>& bits) {
  char* first = address_of<E, F>(cache, row, unit.first);
  char* second = unit.has_second ? address_of<E, F>(cache, row, unit.second) : first;
  if (is_scattered<E, N, F>(cache)) {
    store_strided<E, N>(first, cache.channel_stride, bits.first);
    if (unit.has_second) store_strided<E, N>(second, cache.channel_stride, bits.second);
  } else {
    store_once(first, bits.first);
    if (unit.has_second) store_once(second, bits.second);
  }
}

}  // namespace ropewalk::detail
