#pragma once

#include <bit>
#include <cstdint>

#include "ropewalk/detail/arch/compiler.hpp"

namespace ropewalk::detail {

constexpr std::uint32_t divide_up(std::uint32_t a, std::uint32_t b) { return (a + b - 1) / b; }

ROPEWALK_FUNCTION std::uint32_t larger(std::uint32_t a, std::uint32_t b) { return a > b ? a : b; }
ROPEWALK_FUNCTION std::uint32_t smaller(std::uint32_t a, std::uint32_t b) { return a < b ? a : b; }

struct Division {
  std::uint32_t quotient;
  std::uint32_t remainder;
};

/// Divides by multiplying: three instructions on a GPU. Exact for every numerator below 2^31.
class Divisor {
 public:
  Divisor() = default;

  explicit Divisor(std::uint32_t value)
      : negated_(0 - value),
        shift_(31 + static_cast<std::uint32_t>(std::bit_width(value - 1))),
        multiplier_(static_cast<std::uint32_t>(((std::uint64_t{1} << shift_) - 1) / value + 1)) {}

  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t value() const { return 0 - negated_; }

  [[nodiscard]] ROPEWALK_FUNCTION Division divide(std::uint32_t numerator) const {
    const auto quotient =
        static_cast<std::uint32_t>(std::uint64_t{numerator} * multiplier_ >> shift_);
    return {quotient, numerator + quotient * negated_};
  }

 private:
  std::uint32_t negated_ = UINT32_MAX;
  std::uint32_t shift_ = 31;
  std::uint32_t multiplier_ = 1U << 31;
};

}  // namespace ropewalk::detail
