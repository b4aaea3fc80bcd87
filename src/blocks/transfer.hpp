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

/// Several heads of one token, worked on together. Only the first `live` are stored; the others
/// repeat a head that exists, so that loads and arithmetic need no condition.
template <int Depth>
struct Batch {
  std::int64_t token;
  Slot slot;
  std::uint32_t head[Depth];
  int live;

  [[nodiscard]] ROPEWALK_FUNCTION Row row(int i) const { return {token, head[i], slot}; }
};

/// Heads first, first + step, ... of `heads`. The first must exist.
template <int Depth>
ROPEWALK_FUNCTION Batch<Depth> batch_of(std::int64_t token, std::uint32_t first, std::uint32_t step,
                                        std::uint32_t heads) {
  Batch<Depth> batch{token, {}, {first}, 1};
  ROPEWALK_UNROLL
  for (int i = 1; i < Depth; ++i) {
    const bool exists = first + i * step < heads;
    batch.head[i] = exists ? first + i * step : first;
    batch.live += exists ? 1 : 0;
  }
  return batch;
}

template <Features F>
ROPEWALK_FUNCTION char* step_to(char* start, const CacheRows& cache, const Slot& slot) {
  return step<F>(step<F>(start, slot.offset, cache.offset_stride), slot.page, cache.page_stride);
}

template <class E, int N, Features F>
ROPEWALK_FUNCTION char* address_of(const Rows& rows, const Row& row, std::uint32_t channel) {
  char* head =
      step<F>(step<F>(rows.data, row.token, rows.token_stride), row.head, rows.head_stride);
  return N == 1 ? step<F>(head, channel, rows.channel_stride) : head + channel * sizeof(E);
}

template <class E, Features F>
ROPEWALK_FUNCTION char* address_of(const CacheRows& cache, const Row& row, std::uint32_t channel) {
  char* head = step<F>(step_to<F>(cache.data, cache, row.slot), row.head, cache.head_stride);
  if constexpr (has(F, kScatter)) {
    const auto [chunk, within] = cache.x.divide(channel);
    return step<F>(step<F>(head, chunk, cache.chunk_stride), within, cache.channel_stride);
  } else {
    return head + channel * sizeof(E);
  }
}

template <class E, int N, Features F>
ROPEWALK_FUNCTION bool is_scattered(const CacheRows& cache) {
  return N > 1 && has(F, kScatter) && cache.channel_stride != sizeof(E);
}

template <Features F, class Place, class P>
ROPEWALK_FUNCTION void store_pack(const Place& place, char* address, const P& bits) {
  if (has(F, kStreams) && place.is_streamed) return store_streamed(address, bits);
  store_once<has(F, kCached)>(address, bits);
}

template <class E, int N, Features F>
ROPEWALK_FUNCTION Two<Bits<E, N>> load(const Rows& rows, const Row& row, const Unit& unit) {
  Two<Bits<E, N>> bits{};
  load_once<has(F, kCached)>(bits.first, address_of<E, N, F>(rows, row, unit.first));
  if (unit.has_second)
    load_once<has(F, kCached)>(bits.second, address_of<E, N, F>(rows, row, unit.second));
  return bits;
}

template <class E, int N, Features F>
ROPEWALK_FUNCTION void store(const Rows& rows, const Row& row, const Unit& unit,
                             const Two<Bits<E, N>>& bits) {
  store_pack<F>(rows, address_of<E, N, F>(rows, row, unit.first), bits.first);
  if (unit.has_second)
    store_pack<F>(rows, address_of<E, N, F>(rows, row, unit.second), bits.second);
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
    store_pack<F>(cache, first, bits.first);
    if (unit.has_second) store_pack<F>(cache, second, bits.second);
  }
}

}  // namespace ropewalk::detail
