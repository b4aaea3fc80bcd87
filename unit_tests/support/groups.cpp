#include "support/groups.hpp"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

namespace ropewalk::test {
namespace {

constexpr std::array kE2m1{0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0};

bool is_fp4(const GroupFormat& format) { return format.element == ElementFormat::e2m1; }
bool is_int8(const GroupFormat& format) { return format.element == ElementFormat::int8; }
Kind fp8_of(const GroupFormat& format) { return kFp8Kinds[static_cast<int>(format.element)]; }

double largest_element(const GroupFormat& format) {
  if (is_fp4(format)) return kE2m1.back();
  return is_int8(format) ? 127 : largest(fp8_of(format));
}

}  // namespace

std::int64_t bytes_of_head(const GroupFormat& format, std::int64_t width) {
  const std::int64_t halves = format.bfloat16_channels;
  return (width - halves) / (is_fp4(format) ? 2 : 1) + 2 * halves;
}

std::int64_t group_width_of(const GroupFormat& format, std::int64_t width) {
  return format.group_width == 0 ? width : format.group_width;
}

Kind kind_of_scales(const GroupFormat& format) {
  if (format.scale == ScaleFormat::float32) return Kind::float32;
  return format.scale == ScaleFormat::e4m3 ? Kind::e4m3 : Kind::byte;
}

double scale_for(const GroupFormat& format, double most, double global) {
  const float to_fill = static_cast<float>(largest_element(format)) * static_cast<float>(global);
  double scale = std::max(static_cast<float>(most) / to_fill, format.least_scale);
  if (format.scale != ScaleFormat::e4m3) scale = std::max<double>(scale, FLT_MIN);
  if (format.power_of_two || format.scale == ScaleFormat::e8m0) {
    scale = std::exp2(std::ceil(std::log2(scale)));
  }
  return format.scale == ScaleFormat::e4m3 ? decode(Kind::e4m3, encode(Kind::e4m3, scale)) : scale;
}

double element_error(const GroupFormat& format, double quotient) {
  const double size = std::abs(quotient);
  if (is_fp4(format)) return size < 2 ? 0.25 : (size < 4 ? 0.5 : 1);
  return is_int8(format) ? 0.5 : rounding_error(fp8_of(format), size);
}

double saturated(const GroupFormat& format, double quotient) {
  return std::clamp(quotient, -largest_element(format) - (is_int8(format) ? 1 : 0),
                    largest_element(format));
}

std::vector<double> decode_head(const GroupFormat& format,
                                const std::vector<std::uint64_t>& bytes) {
  std::vector<double> values;
  const std::size_t quantised = bytes.size() - 2 * format.bfloat16_channels;
  for (std::size_t i = 0; i < quantised; ++i) {
    if (is_fp4(format)) {
      for (const std::uint64_t code : {bytes[i] % 16, bytes[i] / 16}) {
        values.push_back(kE2m1.at(code % 8) * (code < 8 ? 1 : -1));
      }
    } else {
      values.push_back(is_int8(format) ? static_cast<double>(static_cast<std::int8_t>(bytes[i]))
                                       : decode(fp8_of(format), bytes[i]));
    }
  }
  for (std::size_t i = quantised; i < bytes.size(); i += 2) {
    values.push_back(decode(Kind::bfloat16, bytes[i] + 256 * bytes[i + 1]));
  }
  return values;
}

std::vector<double> decode_scales(const GroupFormat& format,
                                  const std::vector<std::uint64_t>& bits) {
  std::vector<double> scales;
  scales.reserve(bits.size());
  for (const std::uint64_t stored : bits) {
    const double value = decode(kind_of_scales(format), stored);
    scales.push_back(format.scale == ScaleFormat::e8m0 ? std::exp2(value - 127) : value);
  }
  return scales;
}

Tensor scales_of_slot(const GroupFormat& format, const Tensor& block, std::int64_t slot) {
  if (!format.swizzled) return block.at(0, slot);
  Tensor scales = block.at(0, slot / 4 * 4);
  scales.offset += slot % 4;
  scales.strides = {4};
  if (block.shape[1] % 4 == 0) {
    scales.shape = {4, block.shape[1] / 4};
    scales.strides = {block.strides[0], 4};
  }
  return scales;
}

}  // namespace ropewalk::test
