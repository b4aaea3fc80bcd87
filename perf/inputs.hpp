#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "fixtures.hpp"

// Seeded inputs. An activation is a function of its place, so a check needs no copy of it.
namespace ropewalk::perf {

template <class T, class Exec>
using Heads =
    Kokkos::View<T***, Kokkos::LayoutStride, Exec, Kokkos::MemoryTraits<Kokkos::Unmanaged>>;

template <class Data, class Exec>
using Dense = Kokkos::View<Data, Kokkos::LayoutRight, Exec>;

template <class Exec>
using Range = Kokkos::RangePolicy<Exec, Kokkos::IndexType<std::int64_t>>;

KOKKOS_INLINE_FUNCTION std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ (x >> 31)) * 0x9e3779b97f4a7c15U;
  x = (x ^ (x >> 29)) * 0xbf58476d1ce4e5b9U;
  return x ^ (x >> 32);
}

/// Values in [-1, 1) that every activation type holds exactly.
struct Noise {
  std::uint64_t seed;

  [[nodiscard]] KOKKOS_FUNCTION std::uint64_t bits(std::int64_t token, std::int64_t head,
                                                   std::int64_t channel) const {
    return scramble(seed + (token << 32) + (head << 18) + channel);
  }

  KOKKOS_FUNCTION float operator()(std::int64_t token, std::int64_t head,
                                   std::int64_t channel) const {
    return static_cast<float>(static_cast<int>(bits(token, head, channel) % 512) - 256) / 256;
  }
};

inline Noise noise_for(std::uint64_t seed, int tensor) { return {scramble(seed * 8 + tensor + 1)}; }

/// Row r gets the values of token order(r), or of token r if `order` is empty.
template <class Exec, class T>
void fill(const Exec& exec, const Heads<T, Exec>& x, Noise noise,
          const Dense<std::int64_t*, Exec>& order = {}) {
  constexpr std::int64_t lanes = kOnHost<Exec> ? 1 : 32;
  const std::int64_t heads = x.extent(1);
  Kokkos::parallel_for(
      "perf::fill", Range<Exec>(exec, 0, x.extent(0) * heads * lanes),
      KOKKOS_LAMBDA(std::int64_t i) {
        const std::int64_t row = i / lanes / heads;
        const std::int64_t head = i / lanes % heads;
        const std::int64_t token = order.size() == 0 ? row : order(row);
        for (int d = i % lanes; d < x.extent_int(2); d += lanes)
          x(row, head, d) = T(noise(token, head, d));
      });
}

template <class Exec, class T>
Dense<T*, Exec> to_view(const std::vector<T>& values) {
  Dense<T*, Exec> view("perf::indices", values.size());
  Kokkos::deep_copy(view, Kokkos::View<const T*, Kokkos::HostSpace>(values.data(), values.size()));
  return view;
}

inline std::vector<std::int64_t> draw_below(std::mt19937_64& random, std::int64_t limit,
                                            std::int64_t count) {
  std::vector<std::int64_t> values(count);
  for (std::int64_t& value : values) value = static_cast<std::int64_t>(random() % limit);
  return values;
}

inline std::vector<std::int64_t> shuffled(std::mt19937_64& random, std::int64_t count) {
  std::vector<std::int64_t> values(count);
  std::iota(values.begin(), values.end(), 0);
  std::shuffle(values.begin(), values.end(), random);
  return values;
}

/// The first `channels` of each row.
template <class View>
Move move_of(const View& rows, std::int64_t channels, bool writes_back) {
  constexpr std::int64_t size = sizeof(typename View::value_type);
  return {reinterpret_cast<char*>(rows.data()),
          static_cast<std::int64_t>(rows.stride(0)) * size,
          static_cast<std::int64_t>(rows.stride(1)) * size,
          static_cast<std::int64_t>(rows.extent(1)),
          channels * size,
          writes_back};
}

}  // namespace ropewalk::perf
