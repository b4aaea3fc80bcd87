#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "ropewalk/detail/portability.hpp"

namespace ropewalk::detail {

template <class Word>
struct Division {
  Word quotient;
  Word remainder;
};

/// Divides by multiplying, which a GPU does some twenty times faster.
/// Exact for every numerator whose top bit is clear.
template <class Word>
class Divisor {
 public:
  Divisor() = default;

  explicit Divisor(Word value)
      : value_(value), shift_(static_cast<int>(std::bit_width(static_cast<Word>(value - 1)))) {
    if (std::has_single_bit(value)) return;
    using Wide = std::conditional_t<kBits == 32, std::uint64_t, __uint128_t>;
    multiplier_ = static_cast<Word>((Wide{1} << (kBits - 1 + shift_)) / value + 1);
  }

  [[nodiscard]] ROPEWALK_FUNCTION Word value() const { return value_; }

  [[nodiscard]] ROPEWALK_FUNCTION Division<Word> divide(Word numerator) const {
    const Word quotient = upper_product(2 * numerator, multiplier_) >> shift_;
    return {quotient, numerator - quotient * value_};
  }

 private:
  static constexpr int kBits = std::numeric_limits<Word>::digits;

  ROPEWALK_FUNCTION static Word upper_product(Word a, Word b) {
#ifdef __CUDA_ARCH__
    if constexpr (kBits == 32) return __umulhi(a, b);
    return __umul64hi(a, b);
#else
    if constexpr (kBits == 32) return static_cast<Word>((std::uint64_t{a} * b) >> 32);
    return static_cast<Word>((__uint128_t{a} * b) >> kBits);
#endif
  }

  Word value_ = 1;
  Word multiplier_ = Word{1} << (kBits - 1);
  int shift_ = 0;
};

}  // namespace ropewalk::detail
