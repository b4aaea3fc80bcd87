#pragma once

#include <cstdint>
#include <vector>

#include "ropewalk/detail/array.hpp"

namespace ropewalk {

/// For M-RoPE and grids: the axis (time, height, width, ...) whose position turns each pair.
class AxisMap {
 public:
  static constexpr int kMaxAxes = 4;
  static constexpr int kMaxPairs = 512;

  /// Any assignment: one axis for each pair. Positions need a row for each axis up to the last one
  /// named, or else M-RoPE's three rows.
  explicit AxisMap(const std::vector<int>& axis_of_pair);

  /// The same, for positions of exactly `axes` rows.
  AxisMap(const std::vector<int>& axis_of_pair, int axes);

  /// The first sections[0] pairs use axis 0, the next sections[1] axis 1, and so on (Qwen2-VL).
  static AxisMap sectioned(const std::vector<int>& sections);

  /// Pair i uses axis a = i mod n while i < n * sections[a], and axis 0 after that (Qwen3-VL).
  static AxisMap interleaved(const std::vector<int>& sections);

  [[nodiscard]] ROPEWALK_FUNCTION int pairs() const { return pairs_; }
  [[nodiscard]] ROPEWALK_FUNCTION int axes() const { return axes_; }
  [[nodiscard]] int axis_of(int pair) const;

 private:
  friend struct detail::Access;
  struct Description {
    // Two bits a pair, so that the map travels with the launch and needs no device memory.
    std::uint32_t bits[kMaxPairs / 16] = {};
    bool was_told_axes = false;
  };
  Description description_;
  int pairs_ = 0;
  int axes_ = 1;
};

}  // namespace ropewalk
