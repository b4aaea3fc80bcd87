#pragma once

#include <type_traits>

#include "ropewalk/detail/float_format.hpp"

namespace ropewalk {
namespace detail::opaque {

/// A storage type: it converts to and from float, and arithmetic happens in float.
template <class Format>
class SmallFloat {
 public:
  SmallFloat() = default;

  ROPEWALK_FUNCTION SmallFloat(float value) : bits_(Format::encode(value)) {}

  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  ROPEWALK_FUNCTION SmallFloat(Number value)
      : SmallFloat(round_to_odd(static_cast<double>(value))) {}

  ROPEWALK_FUNCTION operator float() const { return Format::decode(bits_); }

 private:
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
