#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "ropewalk/detail/float_format.hpp"

namespace ropewalk {
namespace detail::opaque {

/// It converts to and from float. Arithmetic happens in float, and an assignment rounds the result.
template <class Format>
class SmallFloat {
 public:
  SmallFloat() = default;

  ROPEWALK_FUNCTION SmallFloat(float value) : bits_(Format::encode(value)) {}

  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  ROPEWALK_FUNCTION SmallFloat(Number value)
      : SmallFloat(round_to_odd(static_cast<double>(value))) {}

  ROPEWALK_FUNCTION operator float() const { return Format::decode(bits_); }

  template <class Number>
  ROPEWALK_FUNCTION SmallFloat& operator+=(Number other) {
    return *this = SmallFloat(float(*this) + other);
  }

  template <class Number>
  ROPEWALK_FUNCTION SmallFloat& operator-=(Number other) {
    return *this = SmallFloat(float(*this) - other);
  }

  template <class Number>
  ROPEWALK_FUNCTION SmallFloat& operator*=(Number other) {
    return *this = SmallFloat(float(*this) * other);
  }

  template <class Number>
  ROPEWALK_FUNCTION SmallFloat& operator/=(Number other) {
    return *this = SmallFloat(float(*this) / other);
  }

 private:
  friend class std::numeric_limits<SmallFloat>;

  struct Code {
    std::uint32_t bits;
  };

  ROPEWALK_FUNCTION constexpr explicit SmallFloat(Code code)
      : bits_(static_cast<typename Format::Bits>(code.bits)) {}

  typename Format::Bits bits_;
};

}  // namespace detail::opaque

/// IEEE binary16. Two bytes on every backend.
using float16 = detail::opaque::SmallFloat<detail::opaque::FloatFormat<5, 10, 0x7bff, 0x7c00>>;

/// The upper half of a float. Two bytes on every backend.
using bfloat16 = detail::opaque::SmallFloat<detail::opaque::FloatFormat<8, 7, 0x7f7f, 0x7f80>>;

/// OCP e4m3, PyTorch's float8_e4m3fn. Conversion saturates at 448 and keeps NaN.
using float8_e4m3 = detail::opaque::SmallFloat<detail::opaque::FloatFormat<4, 3, 0x7e, 0x7e>>;

/// OCP e5m2. Conversion saturates at 57,344 and keeps NaN.
using float8_e5m2 = detail::opaque::SmallFloat<detail::opaque::FloatFormat<5, 2, 0x7b, 0x7b>>;

/// AMD MI300's e4m3, which has no negative zero. Conversion saturates at 240 and keeps NaN.
using float8_e4m3fnuz =
    detail::opaque::SmallFloat<detail::opaque::FloatFormat<4, 3, 0x7f, 0x7f, true>>;

/// AMD MI300's e5m2, which has no negative zero. Conversion saturates at 57,344 and keeps NaN.
using float8_e5m2fnuz =
    detail::opaque::SmallFloat<detail::opaque::FloatFormat<5, 2, 0x7f, 0x7f, true>>;

}  // namespace ropewalk

/// Kernels can call these too.
template <class Format>
class std::numeric_limits<ropewalk::detail::opaque::SmallFloat<Format>> {
  using T = ropewalk::detail::opaque::SmallFloat<Format>;
  static constexpr int kMantissaBits = Format::kMantissaBits;
  static constexpr int kBias = Format::kBias;

  ROPEWALK_FUNCTION static constexpr T of_code(std::uint32_t code) {
    return T(typename T::Code{code});
  }

  ROPEWALK_FUNCTION static constexpr T two_to_the(int exponent) {
    return of_code((kBias + exponent) << kMantissaBits);
  }

 public:
  static constexpr bool is_specialized = true;
  static constexpr bool is_signed = true;
  static constexpr bool is_integer = false;
  static constexpr bool is_exact = false;
  static constexpr bool is_bounded = true;
  static constexpr bool is_modulo = false;
  static constexpr bool is_iec559 = false;
  static constexpr bool traps = false;
  static constexpr bool tinyness_before = false;
  static constexpr bool has_infinity = Format::kOverflow > Format::kLargest;
  static constexpr bool has_quiet_NaN = true;
  static constexpr bool has_signaling_NaN = false;
  static constexpr float_round_style round_style = round_to_nearest;
  static constexpr int radix = 2;
  static constexpr int digits = kMantissaBits + 1;
  static constexpr int min_exponent = 2 - kBias;
  static constexpr int max_exponent =
      static_cast<int>(Format::kLargest >> kMantissaBits) - kBias + 1;
  // log10(2) is about 0.301.
  static constexpr int digits10 = kMantissaBits * 301 / 1000;
  static constexpr int max_digits10 = digits * 301 / 1000 + 2;
  static constexpr int min_exponent10 = (min_exponent - 1) * 301 / 1000;
  static constexpr int max_exponent10 = max_exponent * 301 / 1000;

  ROPEWALK_FUNCTION static constexpr T min() { return two_to_the(min_exponent - 1); }
  ROPEWALK_FUNCTION static constexpr T max() { return of_code(Format::kLargest); }
  ROPEWALK_FUNCTION static constexpr T lowest() {
    return of_code(Format::kSign | Format::kLargest);
  }
  ROPEWALK_FUNCTION static constexpr T epsilon() { return two_to_the(-kMantissaBits); }
  ROPEWALK_FUNCTION static constexpr T round_error() { return two_to_the(-1); }
  ROPEWALK_FUNCTION static constexpr T denorm_min() { return of_code(1); }
  ROPEWALK_FUNCTION static constexpr T quiet_NaN() { return of_code(Format::kNan); }
  ROPEWALK_FUNCTION static constexpr T signaling_NaN() { return of_code(0); }
  ROPEWALK_FUNCTION static constexpr T infinity() {
    return of_code(has_infinity ? Format::kOverflow : 0);
  }
};
