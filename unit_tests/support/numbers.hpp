#pragma once

#include <cstdint>

#include "reference/value.hpp"

// The number formats from their definitions, in float64, with none of the library's code.
namespace ropewalk::test {

enum class Kind {
  e4m3,
  e5m2,
  e4m3fnuz,
  e5m2fnuz,
  float16,
  bfloat16,
  float32,
  float64,
  int32,
  int64,
  uint32,
  uint64,
  byte
};

inline constexpr Kind kFp8Kinds[] = {Kind::e4m3, Kind::e5m2, Kind::e4m3fnuz, Kind::e5m2fnuz};

const char* name_of(Kind kind);
int size_of(Kind kind);
bool is_fp8(Kind kind);
double largest(Kind kind);

double decode(Kind kind, std::uint64_t bits);

/// Rounds to nearest even. fp8 saturates; the others overflow to infinity.
std::uint64_t encode(Kind kind, double value);

reference::Precision precision_of(Kind kind);

/// The most that rounding can move a value of this size.
double rounding_error(Kind kind, double magnitude);

}  // namespace ropewalk::test
