#pragma once

#include <cstdint>

#include "ropewalk/detail/strided_view.hpp"

namespace ropewalk::detail {

using Matrix = StridedView<void, 2>;

/// Copies elements of `size` bytes between any strides. It is fastest where one side is contiguous
/// along the rows and the other along the columns.
void copy_matrix(const Matrix& to, const Matrix& from, std::int64_t rows, std::int64_t columns,
                 std::int64_t size);

}  // namespace ropewalk::detail
