#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "ropewalk/detail/pack.hpp"

// What the steps need of a processor, in plain C++. Another backend's namespace has the same names.
namespace ropewalk::detail {

inline constexpr double kPi = 3.14159265358979323846;

/// A store past a CPU's caches, where x86.hpp has an overload for the pack.
template <class Value>
ROPEWALK_FUNCTION void store_non_temporal(void* address, const Value& value) {
  memcpy(address, &value, sizeof(Value));
}

namespace portable {

template <class Byte>
ROPEWALK_FUNCTION Byte* advance(Byte* start, std::uint32_t index, std::uint32_t stride) {
  return start + std::uint64_t{index} * stride;
}

/// On a GPU, an address must be aligned to the size of what is moved, up to 16 bytes.
template <class Value>
inline constexpr int kAlignment = ROPEWALK_ON_GPU ? (sizeof(Value) < 16 ? sizeof(Value) : 16) : 1;

template <class Value, class Void>
ROPEWALK_FUNCTION Void* aligned_for(Void* address) {
#ifdef ROPEWALK_EMULATED_GPU
  if (reinterpret_cast<std::uintptr_t>(address) % kAlignment<Value> != 0) __builtin_trap();
#endif
  return __builtin_assume_aligned(address, kAlignment<Value>);
}

/// `evict_first` is a hint that the bytes will not be used again soon.
template <class Value>
ROPEWALK_FUNCTION Value load(const void* address, bool /*evict_first*/) {
  Value value;
  memcpy(static_cast<void*>(&value), aligned_for<Value>(address), sizeof(Value));
  return value;
}

/// For what many threads read and nobody writes: indices, tables, weights, scales.
template <class Value>
ROPEWALK_FUNCTION Value load_read_only(const void* address) {
  return load<Value>(address, false);
}

template <class Value>
ROPEWALK_FUNCTION void store(void* address, const Value& value, bool evict_first) {
  if (!ROPEWALK_ON_GPU && evict_first) return store_non_temporal(address, value);
  memcpy(aligned_for<Value>(address), &value, sizeof(Value));
}

template <class Value>
ROPEWALK_FUNCTION Value load_from_scratch(const void* address) {
  return load<Value>(address, false);
}

template <class Value>
ROPEWALK_FUNCTION void store_to_scratch(void* address, const Value& value) {
  store(address, value, false);
}

/// A value that the compiler is to work out here and keep in registers, and not later or again.
template <class Value>
ROPEWALK_FUNCTION Value kept(const Value& value) {
  return value;
}

/// In an overlapped launch, returns once the kernel before has ended and its writes can be seen.
/// With `lets_next_start`, the kernel after may then start in its turn.
ROPEWALK_FUNCTION void wait_for_kernel_before(bool /*lets_next_start*/) {}

template <class T>
ROPEWALK_FUNCTION Real<T> widen_one(T element) {
  return element;
}

template <class T>
ROPEWALK_FUNCTION Bits<T, 2> narrow_two(Real<T> low, Real<T> high) {
  return bit_cast<Bits<T, 2>>(Elements<T, 2>{{T(low), T(high)}});
}

template <class E>
ROPEWALK_FUNCTION E inverse_square_root(E x) {
  return 1 / std::sqrt(x);
}

/// IEEE division of many floats by one.
struct Divider {
  float divisor;

  ROPEWALK_FUNCTION explicit Divider(float by) : divisor(by) {}

  template <int N>
  ROPEWALK_FUNCTION Pack<float, N> operator()(const Pack<float, N>& x) const {
    if constexpr (kIsVector<N>) {
      return {x.at / divisor};
    } else {
      return generate<float, N>([&](int i) { return x.at[i] / divisor; });
    }
  }
};

/// The cosines and the sines of phases, where 2^32 is a whole turn.
template <int N>
ROPEWALK_FUNCTION Two<Pack<float, N>> cos_and_sin(const Pack<std::uint32_t, N>& phases) {
  // Half a turn only changes both signs, and within a quarter turn of 0 Taylor's series is short.
  const auto sign = generate<float, N>([&](int i) {
    return bit_cast<float>(((phases.at[i] + (1U << 30)) & (1U << 31)) | 0x3f800000U);
  });
  const auto angle = generate<float, N>([&](int i) {
    return static_cast<float>(static_cast<std::int32_t>(phases.at[i] << 1)) *
           static_cast<float>(kPi * 0x1p-32);
  });
  const auto square = angle * angle;
  const auto one = broadcast<N>(1.0F);
  auto cos = one;
  auto sin = one;
  repeat<6>([&](int term) {
    const auto n = static_cast<float>(12 - 2 * term);
    cos = multiply_add(square * broadcast<N>(-1 / (n * (n - 1))), cos, one);
    sin = multiply_add(square * broadcast<N>(-1 / (n * (n + 1))), sin, one);
  });
  return {sign * cos, sign * angle * sin};
}

}  // namespace portable
}  // namespace ropewalk::detail
