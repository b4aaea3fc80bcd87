#pragma once

#include "ropewalk/detail/pack.hpp"
#include "ropewalk/scalars.hpp"

// What compilers do not find by themselves on Arm, as overloads of the portable forms.
// Only the CPU kernels include this.
#if defined(ROPEWALK_USE_NEON) && ROPEWALK_HAS_VECTOR_TYPES
#include <arm_neon.h>

namespace ropewalk::detail {

ROPEWALK_FUNCTION Pack<float, 4> multiply_add(const Pack<float, 4>& a, const Pack<float, 4>& b,
                                              const Pack<float, 4>& c) {
  return {vfmaq_f32(c.at, a.at, b.at)};
}

ROPEWALK_FUNCTION Pack<double, 2> multiply_add(const Pack<double, 2>& a, const Pack<double, 2>& b,
                                               const Pack<double, 2>& c) {
  return {vfmaq_f64(c.at, a.at, b.at)};
}

ROPEWALK_FUNCTION Pack<float, 4> widen_from(float16 /*type*/, const Bits<float16, 4>& bits) {
  return {vcvt_f32_f16(vreinterpret_f16_u32(bits.at))};
}

ROPEWALK_FUNCTION Bits<float16, 4> narrow_to(float16 /*type*/, const Pack<float, 4>& x) {
  return {vreinterpret_u32_f16(vcvt_f16_f32(x.at))};
}

ROPEWALK_FUNCTION Pack<float, 4> widen_from(bfloat16 /*type*/, const Bits<bfloat16, 4>& bits) {
  return {vreinterpretq_f32_u32(vshll_n_u16(vreinterpret_u16_u32(bits.at), 16))};
}

/// A NaN from arithmetic is quiet, so its upper half is a NaN already, and nothing is added to it.
ROPEWALK_FUNCTION Bits<bfloat16, 4> narrow_to(bfloat16 /*type*/, const Pack<float, 4>& x) {
  const uint32x4_t words = vreinterpretq_u32_f32(x.at);
  const uint32x4_t half = vdupq_n_u32(0x7fff) - vtstq_u32(words, vdupq_n_u32(0x10000));
  return {vreinterpret_u32_u16(vaddhn_u32(words, half & vceqq_f32(x.at, x.at)))};
}

}  // namespace ropewalk::detail
#endif
