#pragma once

#include <cstdint>

#include "reference/heads.hpp"

namespace ropewalk::test {

/// One token's q, k or v, as the reference reads it. All but the gains and the biases are
/// [heads, width], and those repeat.
struct ExactToken {
  std::int64_t heads;
  int width;
  const double* inputs;
  const double* gains;
  std::int64_t gain_count;
  const double* biases = nullptr;
  std::int64_t bias_count = 0;
  const double* gradients = nullptr;

  [[nodiscard]] ROPEWALK_FUNCTION reference::Value input(std::int64_t h, int d) const {
    return {inputs[h * width + d]};
  }
  [[nodiscard]] ROPEWALK_FUNCTION double gain(std::int64_t h, int d) const {
    return gains[(h * width + d) % gain_count];
  }
  [[nodiscard]] ROPEWALK_FUNCTION double bias(std::int64_t h, int d) const {
    return bias_count == 0 ? 0 : biases[(h * width + d) % bias_count];
  }
  [[nodiscard]] ROPEWALK_FUNCTION double gradient(std::int64_t h, int d) const {
    return gradients[h * width + d];
  }

  /// Calls visit(exact, head, channel) for every channel in turn.
  template <class Visit>
  void for_each(const reference::Steps& steps, const Visit& visit) const {
    const std::int64_t together = steps.norm.across_heads ? heads : 1;
    for (std::int64_t first = 0; first < heads; first += together) {
      const reference::Heads<ExactToken> exact(*this, steps, first, together, width);
      for (std::int64_t h = first; h < first + together; ++h) {
        for (int d = 0; d < width; ++d) visit(exact, h, d);
      }
    }
  }
};

}  // namespace ropewalk::test
