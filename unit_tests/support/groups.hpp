#pragma once

#include <cstdint>
#include <vector>

#include "ropewalk/formats.hpp"
#include "support/tensor.hpp"

// A GroupFormat from its definition, with none of the library's code.
namespace ropewalk::test {

std::int64_t bytes_of_head(const GroupFormat& format, std::int64_t width);
std::int64_t group_width_of(const GroupFormat& format, std::int64_t width);
Kind kind_of_scales(const GroupFormat& format);

/// The scale, without the global one, for a group's largest magnitude.
double scale_for(const GroupFormat& format, double most, double global);

/// The most that rounding to an element can move a quotient.
double element_error(const GroupFormat& format, double quotient);
double saturated(const GroupFormat& format, double quotient);

/// The elements of a head's bytes, and then its channels in bfloat16.
std::vector<double> decode_head(const GroupFormat& format, const std::vector<std::uint64_t>& bytes);
std::vector<double> decode_scales(const GroupFormat& format,
                                  const std::vector<std::uint64_t>& bits);

/// The scales of one head of one slot, from those of [page_size, groups].
Tensor scales_of_slot(const GroupFormat& format, const Tensor& block, std::int64_t slot);

}  // namespace ropewalk::test
