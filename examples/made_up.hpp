#pragma once

#include <Kokkos_Core.hpp>
#include <cmath>
#include <cstdio>
#include <vector>

// Stand-ins for a model's weights and inputs, and the float64 arithmetic that checks a layer.

using Matrix = Kokkos::View<float**, Kokkos::LayoutRight>;
using Heads = Kokkos::View<float***, Kokkos::LayoutRight>;
using Vector = std::vector<double>;

inline float made_up(int seed, int row, int column) {
  return static_cast<float>(0.3 *
                            std::sin(seed + 0.37 * row * row + 1.3 * column + 0.11 * row * column));
}

template <class ValueAt>
Matrix matrix_of(int rows, int columns, const ValueAt& value_at) {
  Matrix matrix("matrix", rows, columns);
  const auto host = Kokkos::create_mirror_view(matrix);
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) host(row, column) = value_at(row, column);
  }
  Kokkos::deep_copy(matrix, host);
  return matrix;
}

inline Matrix made_up_matrix(int seed, int rows, int columns, int first_row = 0) {
  return matrix_of(rows, columns,
                   [=](int row, int column) { return made_up(seed, first_row + row, column); });
}

inline Kokkos::View<int*> indices_of(const std::vector<int>& values) {
  Kokkos::View<int*> view("indices", values.size());
  Kokkos::deep_copy(view,
                    Kokkos::View<const int*, Kokkos::HostSpace>(values.data(), values.size()));
  return view;
}

inline Vector values_of(const Heads& heads) {
  const auto host = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), heads);
  return {host.data(), host.data() + host.size()};
}

/// `count` columns, from `first`, of one row of the product of two made-up matrices.
inline Vector exact_product(int left_seed, int right_seed, int inner, int row, int first,
                            int count) {
  Vector result(count);
  for (int column = 0; column < count; ++column) {
    for (int i = 0; i < inner; ++i) {
      result[column] += double{made_up(left_seed, row, i)} * made_up(right_seed, i, first + column);
    }
  }
  return result;
}

inline void turn(double& a, double& b, double angle, double magnitude = 1) {
  const double first = magnitude * (a * std::cos(angle) - b * std::sin(angle));
  b = magnitude * (b * std::cos(angle) + a * std::sin(angle));
  a = first;
}

/// Prints the verdict and returns an exit code.
inline int compare(const char* what, const Vector& found, const Vector& expected,
                   double tolerance) {
  double worst = found.size() == expected.size() ? 0 : INFINITY;
  for (std::size_t i = 0; i < found.size() && worst <= tolerance; ++i) {
    const double error = std::abs(found[i] - expected[i]);
    if (!(error <= worst)) worst = error;
  }
  std::printf("%s: %zu values, largest error %.1e\n", what, found.size(), worst);
  return worst <= tolerance ? 0 : 1;
}
