#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cstdint>
#include <type_traits>

#include "ropewalk/detail/arch/portable.hpp"
#include "ropewalk/scalars.hpp"

// portable.hpp in CUDA device code. Loads are volatile, so that they start where they are written
// and not after the first test that waits for an index.
namespace ropewalk::detail::cuda {

template <class Byte>
ROPEWALK_FUNCTION Byte* advance(Byte* start, std::uint32_t index, std::uint32_t stride) {
  asm("mad.wide.u32 %0, %1, %2, %0;" : "+l"(start) : "r"(index), "r"(stride));
  return start;
}

template <class Value, class Void>
ROPEWALK_FUNCTION Value* in_global_memory(Void* address) {
  // nvcc 13.0 can crash on the assumption if it sees which typed pointer this came from.
  asm("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return static_cast<Value*>(address);
}

// One of two instructions by a predicate, since a branch would cost more than it skips.
#define ROPEWALK_EITHER(condition, yes, no, operands) \
  "{ .reg .pred p; setp.ne.u32 p, " condition ", 0; @p " yes operands "; @!p " no operands "; }"

template <class Value>
ROPEWALK_FUNCTION Value load(const void* address, bool evict_first) {
  if constexpr (sizeof(Value) == 16) {
    uint4 v;
    asm volatile(ROPEWALK_EITHER("%5", "ld.global.cs", "ld.global", ".v4.u32 {%0,%1,%2,%3}, [%4]")
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(address), "r"(unsigned{evict_first}));
    return bit_cast<Value>(v);
  } else if constexpr (sizeof(Value) == 8) {
    uint2 v;
    asm volatile(ROPEWALK_EITHER("%3", "ld.global.cs", "ld.global", ".v2.u32 {%0,%1}, [%2]")
                 : "=r"(v.x), "=r"(v.y)
                 : "l"(address), "r"(unsigned{evict_first}));
    return bit_cast<Value>(v);
  } else if constexpr (sizeof(Value) > 16) {
    Elements<uint4, sizeof(Value) / 16> parts;
    ROPEWALK_UNROLL
    for (unsigned i = 0; i < sizeof(Value) / 16; ++i)
      parts.at[i] = load<uint4>(static_cast<const uint4*>(address) + i, evict_first);
    return bit_cast<Value>(parts);
  } else {
    return *in_global_memory<const Value>(address);
  }
}

template <class Value>
ROPEWALK_FUNCTION void store(void* address, const Value& value, bool evict_first) {
  if constexpr (sizeof(Value) == 16) {
    const auto v = bit_cast<uint4>(value);
    asm volatile(ROPEWALK_EITHER("%5", "st.global.cs", "st.global", ".v4.u32 [%4], {%0,%1,%2,%3}")
                 :
                 : "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w), "l"(address), "r"(unsigned{evict_first})
                 : "memory");
  } else if constexpr (sizeof(Value) == 8) {
    const auto v = bit_cast<uint2>(value);
    asm volatile(ROPEWALK_EITHER("%3", "st.global.cs", "st.global", ".v2.u32 [%2], {%0,%1}")
                 :
                 : "r"(v.x), "r"(v.y), "l"(address), "r"(unsigned{evict_first})
                 : "memory");
  } else {
    *in_global_memory<Value>(address) = value;
  }
}

#undef ROPEWALK_EITHER

// Not ld.global.nc, which the assembler may move to before wait_for_kernel_before().
template <class Value>
ROPEWALK_FUNCTION Value load_read_only(const void* address) {
  if constexpr (sizeof(Value) >= 16) {
    Elements<uint4, sizeof(Value) / 16> parts;
    ROPEWALK_UNROLL
    for (unsigned i = 0; i < sizeof(Value) / 16; ++i) {
      auto& [x, y, z, w] = parts.at[i];
      asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                   : "l"(static_cast<const uint4*>(address) + i));
    }
    return bit_cast<Value>(parts);
  } else if constexpr (sizeof(Value) == 8) {
    std::uint64_t bits;
    asm volatile("ld.global.u64 %0, [%1];" : "=l"(bits) : "l"(address));
    return bit_cast<Value>(bits);
  } else if constexpr (sizeof(Value) == 4) {
    std::uint32_t bits;
    asm volatile("ld.global.u32 %0, [%1];" : "=r"(bits) : "l"(address));
    return bit_cast<Value>(bits);
  } else {
    return load<Value>(address, false);
  }
}

/// nvcc moves a memcpy byte by byte, whatever it is told of the address.
template <class Value>
struct alignas(portable::kAlignment<Value>) Aligned {
  Value value;
};

template <class Value>
ROPEWALK_FUNCTION Value load_from_scratch(const void* address) {
  const Aligned<Value> whole = *static_cast<const Aligned<Value>*>(address);
  return whole.value;
}

template <class Value>
ROPEWALK_FUNCTION void store_to_scratch(void* address, const Value& value) {
  *static_cast<Aligned<Value>*>(address) = {value};
}

template <class Value>
ROPEWALK_FUNCTION Value kept(const Value& value) {
  auto words = bit_cast<Elements<std::uint32_t, sizeof(Value) / 4>>(value);
  repeat<sizeof(Value) / 4>([&](int i) { asm volatile("" : "+r"(words.at[i])); });
  return bit_cast<Value>(words);
}

ROPEWALK_FUNCTION void wait_for_kernel_before([[maybe_unused]] bool lets_next_start) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  if (lets_next_start) asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

template <class T>
ROPEWALK_FUNCTION Real<T> widen_one(T element) {
  if constexpr (std::is_same_v<T, float16>) return __half2float(bit_cast<__half>(element));
  if constexpr (std::is_same_v<T, float8_e4m3>) return float(bit_cast<__nv_fp8_e4m3>(element));
  if constexpr (std::is_same_v<T, float8_e5m2>) return float(bit_cast<__nv_fp8_e5m2>(element));
  return element;
}

template <class T>
ROPEWALK_FUNCTION Bits<T, 2> narrow_two(float low, float high) {
  if constexpr (std::is_same_v<T, float16>) {
    return bit_cast<Bits<T, 2>>(__floats2half2_rn(low, high));
  } else if constexpr (std::is_same_v<T, bfloat16>) {
    return bit_cast<Bits<T, 2>>(__floats2bfloat162_rn(low, high));
  } else if constexpr (std::is_same_v<T, float8_e4m3> || std::is_same_v<T, float8_e5m2>) {
    constexpr auto format = std::is_same_v<T, float8_e4m3> ? __NV_E4M3 : __NV_E5M2;
    return {{__nv_cvt_float2_to_fp8x2({low, high}, __NV_SATFINITE, format)}};
  } else {
    return portable::narrow_two<T>(low, high);
  }
}

template <class E>
ROPEWALK_FUNCTION E inverse_square_root(E x) {
  return rsqrt(x);
}

/// CUDA's own division branches for each element. A reciprocal and one correction give the same
/// quotient wherever fp8 can tell.
class Divider {
 public:
  ROPEWALK_FUNCTION explicit Divider(float by)
      : by_(by), reciprocal_(by >= 0x1p-40F && by <= 0x1p40F ? reciprocal_of(by) : nanf("")) {}

  /// An infinity, or a divisor that is negative or extreme, shows as a NaN and takes the long way.
  template <int N>
  ROPEWALK_FUNCTION Pack<float, N> operator()(const Pack<float, N>& x) const {
    const auto quick =
        generate<float, N>([&](int i) { return quotient(x.at[i], by_, reciprocal_); });
    bool has_nan = false;
    repeat<(N + 1) / 2>([&](int i) { has_nan |= either_is_nan(quick.at[i], quick.at[N - 1 - i]); });
    if (!ROPEWALK_RARELY(has_nan)) return quick;

    const float size = fabsf(by_);
    const float shift = size < 0x1p-40F ? 0x1p80F : (size > 0x1p40F ? 0x1p-80F : 1.0F);
    const float reciprocal = reciprocal_of(size * shift);
    return generate<float, N>([&](int i) {
      const float numerator = x.at[i] * copysignf(shift, by_);
      const float corrected = quotient(numerator, size * shift, reciprocal);
      return isnan(corrected) ? numerator * reciprocal : corrected;
    });
  }

 private:
  ROPEWALK_FUNCTION static float quotient(float x, float by, float reciprocal) {
    const float estimate = x * reciprocal;
    return fmaf(-fmaf(estimate, by, -x), reciprocal, estimate);
  }

  /// What __frcp_rn does for a number that is far from both ends of the range, or 0 for infinity.
  ROPEWALK_FUNCTION static float reciprocal_of(float x) {
    float estimate;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(estimate) : "f"(x));
    return fmaf(estimate, fmaxf(fmaf(-x, estimate, 1), -1), estimate);
  }

  /// One instruction, and fast math leaves it alone.
  ROPEWALK_FUNCTION static bool either_is_nan(float a, float b) {
    unsigned is_nan;
    asm("{ .reg .pred p; setp.nan.f32 p, %1, %2; selp.u32 %0, 1, 0, p; }"
        : "=r"(is_nan)
        : "f"(a), "f"(b));
    return is_nan != 0;
  }

  float by_;
  float reciprocal_;
};

template <int N>
ROPEWALK_FUNCTION Two<Pack<float, N>> cos_and_sin(const Pack<std::uint32_t, N>& phases) {
  const auto angle = generate<float, N>(
      [&](int i) { return float(std::int32_t(phases.at[i])) * float(kPi * 0x1p-31); });
  return {generate<float, N>([&](int i) { return __cosf(angle.at[i]); }),
          generate<float, N>([&](int i) { return __sinf(angle.at[i]); })};
}

}  // namespace ropewalk::detail::cuda
