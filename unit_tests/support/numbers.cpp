#include "support/numbers.hpp"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

namespace ropewalk::test {
namespace {

struct Format {
  const char* name;
  int bytes;
  int fraction_bits = 0;
  double largest = 0;
  bool is_fnuz = false;  ///< A bias one higher, and NaN in the place of -0.

  [[nodiscard]] int sign_bit() const { return 8 * bytes - 1; }
  [[nodiscard]] int least_exponent() const {
    return (is_fnuz ? 1 : 2) - (1 << (sign_bit() - fraction_bits - 1));
  }

  [[nodiscard]] int exponent_of(double magnitude) const {
    return magnitude == 0 ? least_exponent() : std::max(std::ilogb(magnitude), least_exponent());
  }
};

const Format& format_of(Kind kind) {
  static const std::array<Format, 13> formats{{{"e4m3", 1, 3, 448},
                                               {"e5m2", 1, 2, 57344},
                                               {"e4m3fnuz", 1, 3, 240, true},
                                               {"e5m2fnuz", 1, 2, 57344, true},
                                               {"float16", 2, 10, 65504},
                                               {"bfloat16", 2, 7, 0x1.fep127},
                                               {"float32", 4, 23, FLT_MAX},
                                               {"float64", 8, 52, DBL_MAX},
                                               {"int32", 4},
                                               {"int64", 8},
                                               {"uint32", 4},
                                               {"uint64", 8},
                                               {"byte", 1}}};
  return formats.at(static_cast<std::size_t>(kind));
}

}  // namespace

const char* name_of(Kind kind) { return format_of(kind).name; }
int size_of(Kind kind) { return format_of(kind).bytes; }
bool is_fp8(Kind kind) { return kind < Kind::float16; }
double largest(Kind kind) { return format_of(kind).largest; }

double decode(Kind kind, std::uint64_t bits) {
  const Format& format = format_of(kind);
  if (format.fraction_bits == 0) return static_cast<double>(bits);
  const std::uint64_t one = std::uint64_t{1} << format.fraction_bits;
  const std::uint64_t sign = std::uint64_t{1} << format.sign_bit();
  if (format.is_fnuz && bits == sign) return NAN;
  const std::uint64_t fraction = bits % one;
  const auto exponent = static_cast<int>(bits % sign / one);
  double value =
      std::ldexp(static_cast<double>(exponent == 0 ? fraction : one + fraction),
                 std::max(exponent, 1) - 1 + format.least_exponent() - format.fraction_bits);
  if (value > format.largest) value = fraction == 0 ? INFINITY : NAN;
  return (bits & sign) != 0 ? -value : value;
}

std::uint64_t encode(Kind kind, double value) {
  const Format& format = format_of(kind);
  if (format.fraction_bits == 0)
    return static_cast<std::uint64_t>(static_cast<std::int64_t>(value));
  const std::uint64_t sign = std::uint64_t{1} << format.sign_bit();
  if (std::isnan(value)) return format.is_fnuz ? sign : sign - 1;
  const double limit = is_fp8(kind) ? format.largest : std::ldexp(2.0, std::ilogb(format.largest));
  const double magnitude = std::min(std::abs(value), limit);
  const int exponent = format.exponent_of(magnitude);
  const double steps = std::nearbyint(std::ldexp(magnitude, format.fraction_bits - exponent));
  const auto binades = static_cast<std::uint64_t>(exponent - format.least_exponent());
  if (format.is_fnuz && steps == 0) return 0;
  return (std::signbit(value) ? sign : 0) + (binades << format.fraction_bits) +
         static_cast<std::uint64_t>(steps);
}

reference::Precision precision_of(Kind kind) {
  const Format& format = format_of(kind);
  return {std::ldexp(0.5, -format.fraction_bits), std::ldexp(1, format.least_exponent()),
          kind == Kind::float64 ? DBL_EPSILON : FLT_EPSILON};
}

double rounding_error(Kind kind, double magnitude) {
  return precision_of(kind).rounding_error(magnitude);
}

}  // namespace ropewalk::test
