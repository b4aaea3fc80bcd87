#pragma once

#include <cstdint>

#include "plan/packs.hpp"
#include "plan/plan.hpp"

// A head is divided into units of two packs. Counting from the first rotated channel, and going
// round at the head's end, the rotated channels come first and then the rest. Each of those two
// parts is folded in half, and a unit is two packs that then lie on each other.
namespace ropewalk::detail {

/// With half-split pairs a unit's two packs are each other's partners. With interleaved pairs each
/// pack holds whole pairs. A pack that has no other stands twice.
struct Unit {
  std::uint32_t first = 0;  ///< The first channel of each pack.
  std::uint32_t second = 0;
  bool rotates = false;
  std::uint32_t lower_pair = 0;  ///< It has the angles of half a pack of pairs from each of these.
  std::uint32_t upper_pair = 0;
};

struct PackPlace {
  std::uint32_t unit;
  bool is_second;
};

/// A head's units of two packs of N. In a plain head the rotated channels come first, and both
/// parts fill whole units, which leaves much less to work out.
template <int N, bool IsPlain = false>
class Units {
 public:
  ROPEWALK_FUNCTION explicit Units(const HeadShape& head)
      : head_(head),
        half_(fold(head.rotary_dim)),
        half_of_rest_(fold(head.width - head.rotary_dim)) {}

  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t count() const {
    return (half_ + half_of_rest_) / N;
  }
  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t rotated() const { return half_ / N; }
  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t width() const { return head_.width; }

  [[nodiscard]] ROPEWALK_FUNCTION Unit at(std::uint32_t index, bool interleaved) const {
    return at(index, interleaved, index * N < half_);
  }

  /// For a caller that knows whether the unit is one of the first rotated().
  [[nodiscard]] ROPEWALK_FUNCTION Unit at(std::uint32_t index, bool interleaved,
                                          bool rotates) const {
    std::uint32_t first = index * N + (rotates ? 0 : head_.rotary_dim - half_);
    std::uint32_t second = first + (rotates ? half_ : half_of_rest_);
    if (!IsPlain && second >= (rotates ? head_.rotary_dim : head_.width)) second = first;
    if (N == 1 && interleaved && rotates) {
      first = 2 * index;
      second = first + 1;
    }
    return {shifted(first, head_.rotary_offset), shifted(second, head_.rotary_offset), rotates,
            interleaved ? first / 2 : first, interleaved ? second / 2 : first + N / 2};
  }

  /// Which unit has the pack of several channels that starts at `channel`.
  [[nodiscard]] ROPEWALK_FUNCTION PackPlace place_of(std::uint32_t channel) const {
    static_assert(N > 1);
    const std::uint32_t counted = shifted(channel, head_.width - head_.rotary_offset);
    const bool rotates = counted < head_.rotary_dim;
    const std::uint32_t within = rotates ? counted : counted - head_.rotary_dim;
    const std::uint32_t distance = rotates ? half_ : half_of_rest_;
    const bool is_second = within >= distance;
    return {((rotates ? 0 : half_) + (is_second ? within - distance : within)) / N, is_second};
  }

 private:
  ROPEWALK_FUNCTION static std::uint32_t fold(std::uint32_t channels) {
    return IsPlain ? channels / 2 : (channels + N) / (2 * N) * N;
  }

  /// (channel + by) mod the width.
  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t shifted(std::uint32_t channel,
                                                        std::uint32_t by) const {
    const std::uint32_t sum = channel + by;
    return IsPlain ? channel : (sum < sum - head_.width ? sum : sum - head_.width);
  }

  HeadShape head_;
  std::uint32_t half_;
  std::uint32_t half_of_rest_;
};

ROPEWALK_FUNCTION bool is_plain(const HeadShape& head, std::uint32_t pack) {
  return pack > 1 && head.rotary_offset == 0 && (head.width | head.rotary_dim) % (2 * pack) == 0;
}

}  // namespace ropewalk::detail
