#pragma once

#include <cstdint>
#include <cstring>

#include "primitives/pack.hpp"
#include "primitives/x86.hpp"

// On a GPU, an address must be aligned to the size of what is moved, up to 16 bytes. Loads are
// volatile there, or the compiler would move them to after the test that waits for a position.
namespace ropewalk::detail {

template <class Byte>
ROPEWALK_FUNCTION Byte* step_near(Byte* start, std::uint32_t index, std::uint32_t stride) {
#ifdef __CUDA_ARCH__
  asm("mad.wide.u32 %0, %1, %2, %0;" : "+l"(start) : "r"(index), "r"(stride));
  return start;
#else
  return start + std::uint64_t{index} * stride;
#endif
}

/// For what many threads read and nobody writes: indices, tables, weights, scales.
template <class Value>
ROPEWALK_FUNCTION Value load_shared(const void* address) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(Value) >= 16) {
    Elements<uint4, sizeof(Value) / 16> parts;
    ROPEWALK_UNROLL
    for (unsigned i = 0; i < sizeof(Value) / 16; ++i) {
      auto& [x, y, z, w] = parts.at[i];
      asm volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                   : "l"(static_cast<const uint4*>(address) + i));
    }
    return bit_cast<Value>(parts);
  } else if constexpr (sizeof(Value) == 8) {
    std::uint64_t bits;
    asm volatile("ld.global.nc.u64 %0, [%1];" : "=l"(bits) : "l"(address));
    return bit_cast<Value>(bits);
  } else if constexpr (sizeof(Value) == 4) {
    std::uint32_t bits;
    asm volatile("ld.global.nc.u32 %0, [%1];" : "=r"(bits) : "l"(address));
    return bit_cast<Value>(bits);
  } else {
    using Word = std::remove_extent_t<decltype(Bits<Value, 1>::lane)>;
    return bit_cast<Value>(__ldg(static_cast<const Word*>(address)));
  }
#else
  Value value;
  memcpy(static_cast<void*>(&value), address, sizeof(Value));
  return value;
#endif
}

/// For activations, which pass through once. Unless `Cached`, they are the first to leave a cache.
template <bool Cached = false, class Word, int N>
ROPEWALK_FUNCTION void load_once(Pack<Word, N>& bits, const void* address) {
#ifdef __CUDA_ARCH__
  auto& w = bits.lane;
  if constexpr (N == 4 && Cached) {
    asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "l"(address));
  } else if constexpr (N == 4) {
    asm volatile("ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "l"(address));
  } else if constexpr (N == 2) {
    asm volatile("ld.global.cs.v2.u32 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "l"(address));
  } else {
    static_assert(N == 1);
    w[0] = *static_cast<const Word*>(address);
  }
#else
  memcpy(static_cast<void*>(&bits), address, sizeof(bits));
#endif
}

template <bool Cached = false, class Word, int N>
ROPEWALK_FUNCTION void store_once(void* address, const Pack<Word, N>& bits) {
#ifdef __CUDA_ARCH__
  if constexpr (N == 4 && Cached) {
    const auto& w = bits.lane;
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(w[0]), "r"(w[1]),
                 "r"(w[2]), "r"(w[3])
                 : "memory");
  } else if constexpr (N == 4) {
    __stcs(static_cast<uint4*>(address), bit_cast<uint4>(bits));
  } else if constexpr (N == 2) {
    __stcs(static_cast<uint2*>(address), bit_cast<uint2>(bits));
  } else {
    static_assert(N == 1);
    *static_cast<Word*>(address) = bits.lane[0];
  }
#else
  memcpy(address, &bits, sizeof(bits));
#endif
}

/// A store that goes past a CPU's caches, to an address aligned to its size. Other threads may not
/// see it before finish_streaming().
template <class Word, int N>
ROPEWALK_FUNCTION void store_streamed(void* address, const Pack<Word, N>& bits) {
  store_once(address, bits);
}

/// The first `count` of N elements that lie `stride` bytes apart, then zeros.
template <class T, int N>
ROPEWALK_FUNCTION Bits<T, N> load_strided(const char* address, std::int64_t stride,
                                          std::int64_t count = N) {
  Elements<Bits<T, 1>, N> elements{};
  ROPEWALK_UNROLL
  for (int i = 0; i < N; ++i) {
    if (i < count) load_once(elements.at[i], address + i * stride);
  }
  return bit_cast<Bits<T, N>>(elements);
}

template <class T, int N>
ROPEWALK_FUNCTION void store_strided(char* address, std::int64_t stride, const Bits<T, N>& bits) {
  const auto elements = bit_cast<Elements<Bits<T, 1>, N>>(bits);
  ROPEWALK_UNROLL
  for (int i = 0; i < N; ++i) store_once(address + i * stride, elements.at[i]);
}

}  // namespace ropewalk::detail
