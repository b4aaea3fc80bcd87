#pragma once

#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

// The backward pass of one token's q or k in float64, as a product with the norm's whole Jacobian.
namespace ropewalk::test {

struct BackwardReference {
  using Values = std::vector<double>;
  using Turns = std::vector<std::pair<double, double>>;  ///< Each pair's cosine and sine.

  std::int64_t heads = 0;
  std::int64_t width = 0;
  std::int64_t rotary_offset = 0;
  bool interleaved = false;
  bool has_norm = false;
  bool subtract_mean = false;
  bool across_heads = false;
  bool after_rotation = false;
  double epsilon = 0;
  Values gains{};  ///< This and the next two are [heads, width].
  Values of_gains{};
  Values of_biases{};

  /// Turns each head, backwards if `sign` is -1.
  [[nodiscard]] Values turned(Values x, const Turns& turns, double sign) const {
    const std::int64_t pairs = std::ssize(turns);
    for (std::int64_t first = rotary_offset; first < heads * width; first += width) {
      for (std::int64_t i = 0; i < pairs; ++i) {
        double& a = x[first + (interleaved ? 2 * i : i)];
        double& b = x[first + (interleaved ? 2 * i + 1 : i + pairs)];
        const double cos = turns[i].first;
        const double sin = sign * turns[i].second;
        const double old_a = std::exchange(a, a * cos - b * sin);
        b = b * cos + old_a * sin;
      }
    }
    return x;
  }

  /// Returns the input's gradient, and adds to those of the gains and the biases.
  Values run(Values x, Values dy, const Turns& turns) {
    if (after_rotation) x = turned(x, turns, 1);
    if (!after_rotation) dy = turned(dy, turns, -1);
    if (!has_norm) return dy;
    Values dx(x.size());
    const std::int64_t count = across_heads ? heads * width : width;
    const double share = 1 / static_cast<double>(count);
    for (std::int64_t first = 0; first < heads * width; first += count) {
      double mean = 0;
      double variance = epsilon;
      for (std::int64_t i = first; subtract_mean && i < first + count; ++i) mean += share * x[i];
      for (std::int64_t i = first; i < first + count; ++i)
        variance += share * (x[i] - mean) * (x[i] - mean);
      const double deviation = std::sqrt(variance);
      for (std::int64_t i = first; i < first + count; ++i) {
        of_gains[i] += dy[i] * (x[i] - mean) / deviation;
        of_biases[i] += dy[i];
        for (std::int64_t j = first; j < first + count; ++j) {
          const double slope = (i == j ? 1 : 0) - (subtract_mean ? share : 0) -
                               share * (x[i] - mean) * (x[j] - mean) / variance;
          dx[j] += dy[i] * gains[i] * slope / deviation;
        }
      }
    }
    return after_rotation ? turned(dx, turns, -1) : dx;
  }
};

}  // namespace ropewalk::test
