#include "kernels/cpu/transpose.hpp"

#include <bit>

#include "arch/cpu.hpp"

namespace ropewalk::detail {
namespace {

/// The side of a square whose rows are 16-byte vectors, which every CPU has.
template <class E>
constexpr int kSide = 16 / sizeof(E);

/// Strides are from one vector to the next.
template <class E, int N = kSide<E>>
ROPEWALK_FUNCTION void transpose_square(char* to, std::int64_t to_stride, const char* from,
                                        std::int64_t from_stride) {
  Elements<Pack<E, N>, N> rows;
  repeat<N>([&](int i) { rows.at[i] = arch::load<Pack<E, N>>(from + i * from_stride, false); });
  repeat<std::countr_zero(unsigned{N})>([&](int /*round*/) {
    const auto before = rows;
    repeat<N / 2>([&](int i) {
      const auto zipped = Permute<E, N>::zip({before.at[i], before.at[i + N / 2]});
      rows.at[2 * i] = zipped.first;
      rows.at[2 * i + 1] = zipped.second;
    });
  });
  repeat<N>([&](int i) { arch::store(to + i * to_stride, rows.at[i], false); });
}

template <class E>
__attribute__((flatten)) void copy_as(const Matrix to, const Matrix from, std::int64_t rows,
                                      std::int64_t columns) {
  constexpr int side = kSide<E>;
  const auto at = [](const Matrix& matrix, std::int64_t row, std::int64_t column) {
    return static_cast<char*>(matrix[row].from(column).data);
  };
  const bool reads_rows = from.byte_strides[1] == sizeof(E) && to.byte_strides[0] == sizeof(E);
  const bool writes_rows = to.byte_strides[1] == sizeof(E) && from.byte_strides[0] == sizeof(E);
  const std::int64_t square_rows = reads_rows || writes_rows ? rows - rows % side : 0;
  const std::int64_t square_columns = columns - columns % side;
  for (std::int64_t row = 0; row < square_rows; row += side) {
    for (std::int64_t next = row + 2 * side; next < row + 3 * side && next < rows; ++next) {
      cpu::prefetch(at(reads_rows ? from : to, next, 0), columns * std::int64_t{sizeof(E)});
    }
    for (std::int64_t column = 0; column < square_columns; column += side) {
      transpose_square<E>(at(to, row, column), to.byte_strides[reads_rows ? 1 : 0],
                          at(from, row, column), from.byte_strides[reads_rows ? 0 : 1]);
    }
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = row < square_rows ? square_columns : 0; column < columns; ++column) {
      arch::store(at(to, row, column), arch::load<E>(at(from, row, column), false), false);
    }
  }
}

}  // namespace

void copy_matrix(const Matrix& to, const Matrix& from, std::int64_t rows, std::int64_t columns,
                 std::int64_t size) {
  switch (size) {
    case 1: return copy_as<std::uint8_t>(to, from, rows, columns);
    case 2: return copy_as<std::uint16_t>(to, from, rows, columns);
    case 4: return copy_as<std::uint32_t>(to, from, rows, columns);
    default: return copy_as<std::uint64_t>(to, from, rows, columns);
  }
}

}  // namespace ropewalk::detail
