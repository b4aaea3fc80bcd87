#pragma once

#include <algorithm>
#include <cstdint>

#include "plan/backward.hpp"
#include "ropewalk/detail/arch/arch.hpp"
#include "ropewalk/scalars.hpp"

namespace ropewalk::detail {

/// From partial sums to the gradients of all weights and biases, in double and in a fixed order.
/// Each element is a column of the partial sums, and a group is some neighbouring columns.
class GradientSums {
 public:
  static constexpr std::uint32_t kColumns = 4;
  static constexpr int kRowsAtOnce = 16;

  explicit GradientSums(const Backward& backward)
      : is_double_(backward.plan.type == Type::float64) {
    for (int part = 0; part < backward.parts(); ++part) {
      const Tensor& tensor = backward.gradient(part);
      const auto& [weight, bias] = backward.weight_and_bias[part];
      for (WeightGradient gradient : {weight, bias}) {
        if (!gradient) continue;
        if (gradient.is_shared) gradient.rows *= tensor.heads;
        const std::uint32_t columns = tensor.head.width * (gradient.is_shared ? 1 : tensor.heads);
        matrices_[count_++] = {gradient, Divisor(tensor.head.width), columns, groups_};
        most_rows_ = std::max(most_rows_, gradient.rows);
        groups_ += divide_up(columns, kColumns);
      }
    }
  }

  [[nodiscard]] std::uint32_t groups() const { return groups_; }
  [[nodiscard]] std::int64_t most_rows() const { return most_rows_; }

  /// Of the rows first, first + step, and so on.
  [[nodiscard]] ROPEWALK_FUNCTION double sum(std::uint32_t group, std::uint32_t i,
                                             std::uint32_t first, std::uint32_t step) const {
    const Matrix& matrix = matrix_of(group);
    const std::uint32_t column = (group - matrix.first_group) * kColumns + i;
    if (column >= matrix.columns) return 0;
    return is_double_ ? matrix.sum<double>(column, first, step)
                      : matrix.sum<float>(column, first, step);
  }

  ROPEWALK_FUNCTION void store(std::uint32_t group, std::uint32_t i, double total) const {
    const Matrix& matrix = matrix_of(group);
    const std::uint32_t column = (group - matrix.first_group) * kColumns + i;
    if (column >= matrix.columns) return;
    const auto [head, channel] = matrix.width.divide(column);
    void* const to = matrix.gradient.target[head].from(channel).data;
    switch (matrix.gradient.type) {
      case Type::float16: *static_cast<float16*>(to) = total; break;
      case Type::bfloat16: *static_cast<bfloat16*>(to) = total; break;
      case Type::float32: *static_cast<float*>(to) = static_cast<float>(total); break;
      default: *static_cast<double*>(to) = total;
    }
  }

  /// A whole group, by one thread.
  void add_up(std::uint32_t group) const {
    for (std::uint32_t i = 0; i < kColumns; ++i) store(group, i, sum(group, i, 0, 1));
  }

 private:
  struct Matrix {
    WeightGradient gradient;
    Divisor width;
    std::uint32_t columns = 0;
    std::uint32_t first_group = 0;

    template <class E>
    [[nodiscard]] ROPEWALK_FUNCTION double sum(std::uint32_t column, std::int64_t row,
                                               std::int64_t step) const {
      const E* const sums = static_cast<const E*>(gradient.partial_sums) + column;
      double total = 0;
      for (; row < gradient.rows; row += kRowsAtOnce * step) {
        Elements<E, kRowsAtOnce> loaded;
        repeat<kRowsAtOnce>([&](int i) {
          const std::int64_t own = row + i * step;
          loaded.at[i] = own < gradient.rows ? arch::load<E>(sums + own * columns, false) : 0;
        });
        repeat<kRowsAtOnce>([&](int i) { total += loaded.at[i]; });
      }
      return total;
    }
  };

  [[nodiscard]] ROPEWALK_FUNCTION const Matrix& matrix_of(std::uint32_t group) const {
    int i = count_ - 1;
    while (matrices_[i].first_group > group) --i;
    return matrices_[i];
  }

  Matrix matrices_[2 * Backward::kMaxParts];
  int count_ = 0;
  std::uint32_t groups_ = 0;
  std::int64_t most_rows_ = 0;
  bool is_double_;
};

}  // namespace ropewalk::detail
