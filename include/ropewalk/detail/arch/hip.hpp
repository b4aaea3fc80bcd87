#pragma once

#include <cstdint>
#include <type_traits>

#include "ropewalk/detail/arch/portable.hpp"
#include "ropewalk/scalars.hpp"

// portable.hpp in HIP device code.
namespace ropewalk::detail::hip {

using portable::advance;
using portable::cos_and_sin;
using portable::Divider;
using portable::inverse_square_root;
using portable::kept;
using portable::load_from_scratch;
using portable::store_to_scratch;
using portable::wait_for_kernel_before;

/// A Value in global memory. Through a generic pointer, an access would wait for scratch memory
/// too.
template <class Value>
struct Global {
  using Word = std::conditional_t<sizeof(Value) == 1, std::uint8_t,
                                  std::conditional_t<sizeof(Value) == 2, std::uint16_t, unsigned>>;
  using Words
      __attribute__((vector_size(sizeof(Value)), aligned(portable::kAlignment<Value>), may_alias)) =
          Word;
  using Pointer = __attribute__((address_space(1))) Words*;
};

template <class Value>
ROPEWALK_FUNCTION Value load(const void* address, bool /*evict_first*/) {
  // bit_cast takes a reference, which would claim the vector's full alignment.
  return __builtin_bit_cast(Value, *(typename Global<Value>::Pointer)address);
}

template <class Value>
ROPEWALK_FUNCTION Value load_read_only(const void* address) {
  return load<Value>(address, false);
}

template <class Value>
ROPEWALK_FUNCTION void store(void* address, const Value& value, bool /*evict_first*/) {
  *(typename Global<Value>::Pointer)address = bit_cast<typename Global<Value>::Words>(value);
}

template <class T>
ROPEWALK_FUNCTION Real<T> widen_one(T element) {
  if constexpr (std::is_same_v<T, float16>) return bit_cast<_Float16>(element);
  return element;
}

template <class T>
ROPEWALK_FUNCTION Bits<T, 2> narrow_two(float low, float high) {
  if constexpr (std::is_same_v<T, float16>) {
    // Or the compiler may fuse the arithmetic before with the conversion, and round only once.
    asm("" : "+v"(low), "+v"(high));
    return bit_cast<Bits<T, 2>>(Two<_Float16>{_Float16(low), _Float16(high)});
  } else {
    return portable::narrow_two<T>(low, high);
  }
}

}  // namespace ropewalk::detail::hip
