#pragma once

#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

#include "primitives/pack.hpp"
#include "primitives/x86.hpp"

namespace ropewalk::detail {

/// a * b + c with one rounding. No other product is ever added to anything, so no compiler can
/// change a result by fusing.
template <class E, int N>
ROPEWALK_FUNCTION Pack<E, N> multiply_add(const Pack<E, N>& a, const Pack<E, N>& b,
                                          const Pack<E, N>& c) {
  return generate<E, N>([&](int i) { return std::fma(a.lane[i], b.lane[i], c.lane[i]); });
}

template <class E>
ROPEWALK_FUNCTION E inverse_square_root(E x) {
#ifdef __CUDA_ARCH__
  return rsqrt(x);
#else
  return 1 / std::sqrt(x);
#endif
}

/// IEEE division of many floats by one, exact wherever fp8 can tell.
class Divider {
 public:
#ifdef __CUDA_ARCH__
  // A GPU's own division branches for each element. A reciprocal and one correction give the same
  // quotient, once an extreme divisor has been brought into range by a power of two.
  ROPEWALK_FUNCTION explicit Divider(float divisor) {
    const float size = fabsf(divisor);
    const float shift = size < 0x1p-40F ? 0x1p80F : (size > 0x1p40F ? 0x1p-80F : 1.0F);
    factor_ = copysignf(shift, divisor);
    divisor_ = size * shift;
    reciprocal_ = __frcp_rn(divisor_);
  }

  template <int N>
  ROPEWALK_FUNCTION Pack<float, N> operator()(const Pack<float, N>& x) const {
    return generate<float, N>([&](int i) {
      const float numerator = x.lane[i] * factor_;
      const float estimate = numerator * reciprocal_;
      const float corrected = fmaf(-fmaf(estimate, divisor_, -numerator), reciprocal_, estimate);
      return isnan(corrected) ? estimate : corrected;
    });
  }
#else
  ROPEWALK_FUNCTION explicit Divider(float divisor) : divisor_(divisor) {}

  template <int N>
  ROPEWALK_FUNCTION Pack<float, N> operator()(const Pack<float, N>& x) const {
    return generate<float, N>([&](int i) { return x.lane[i] / divisor_; });
  }
#endif

 private:
  float divisor_;
  [[maybe_unused]] float factor_ = 1;
  [[maybe_unused]] float reciprocal_ = 1;
};

inline constexpr double kPi = 3.14159265358979323846;

/// The cosines and the sines of phases, where 2^64 is a whole turn.
template <class E, int N, class PhaseOf>
ROPEWALK_FUNCTION Two<Pack<E, N>> cos_and_sin(const PhaseOf& phase_of) {
  if constexpr (std::is_same_v<E, double>) {
    const auto angle = generate<E, N>([&](int i) {
      return static_cast<double>(static_cast<std::int64_t>(phase_of(i))) * (kPi * 0x1p-63);
    });
    return {generate<E, N>([&](int i) { return std::cos(angle.lane[i]); }),
            generate<E, N>([&](int i) { return std::sin(angle.lane[i]); })};
  } else {
    const auto top = generate<std::uint32_t, N>(
        [&](int i) { return static_cast<std::uint32_t>(phase_of(i) >> 32); });
#ifdef __CUDA_ARCH__
    const auto angle = generate<E, N>(
        [&](int i) { return float(std::int32_t(top.lane[i])) * float(kPi * 0x1p-31); });
    return {generate<E, N>([&](int i) { return __cosf(angle.lane[i]); }),
            generate<E, N>([&](int i) { return __sinf(angle.lane[i]); })};
#else
    // Half a turn only changes both signs, and within a quarter turn of 0 Taylor's series is short.
    const auto sign = generate<E, N>([&](int i) {
      return bit_cast<float>(((top.lane[i] + (1U << 30)) & (1U << 31)) | 0x3f800000U);
    });
    const auto angle = generate<E, N>([&](int i) {
      return static_cast<float>(static_cast<std::int32_t>(top.lane[i] << 1)) *
             static_cast<float>(kPi * 0x1p-32);
    });
    const auto square = angle * angle;
    auto cos = broadcast<N>(1.0F);
    auto sin = cos;
    const auto one = cos;
    for (const float n : {12.0F, 10.0F, 8.0F, 6.0F, 4.0F, 2.0F}) {
      cos = multiply_add(square * broadcast<N>(-1 / (n * (n - 1))), cos, one);
      sin = multiply_add(square * broadcast<N>(-1 / (n * (n + 1))), sin, one);
    }
    return {sign * cos, sign * angle * sin};
#endif
  }
}

}  // namespace ropewalk::detail
