#include "ropewalk/axis_map.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "plan/refuse.hpp"

namespace ropewalk {
namespace {

constexpr const char* kAxisMap = "ropewalk::AxisMap";

void require_pair_count(std::int64_t pairs) {
  if (pairs >= 1 && pairs <= AxisMap::kMaxPairs) return;
  detail::refuse(kAxisMap, "there are ", pairs, " pairs; it needs from 1 to ", AxisMap::kMaxPairs);
}

int total_pairs(const std::vector<int>& sections) {
  if (sections.size() > AxisMap::kMaxAxes) {
    detail::refuse(kAxisMap, "there are ", sections.size(), " sections; it needs at most ",
                   AxisMap::kMaxAxes);
  }
  std::int64_t total = 0;
  for (const int section : sections) {
    if (section < 0) detail::refuse(kAxisMap, "a section is ", section, "; it needs at least 0");
    total += section;
  }
  require_pair_count(total);
  return static_cast<int>(total);
}

}  // namespace

AxisMap::AxisMap(const std::vector<int>& axis_of_pair) {
  require_pair_count(static_cast<std::int64_t>(axis_of_pair.size()));
  for (const int axis : axis_of_pair) {
    if (axis < 0 || axis >= kMaxAxes) {
      detail::refuse(kAxisMap, "pair ", pairs_, " has axis ", axis, "; it needs one from 0 to ",
                     kMaxAxes - 1);
    }
    description_.bits[pairs_ / 16] |= static_cast<std::uint32_t>(axis) << (pairs_ % 16 * 2);
    axes_ = std::max(axes_, axis + 1);
    ++pairs_;
  }
}

AxisMap::AxisMap(const std::vector<int>& axis_of_pair, int axes) : AxisMap(axis_of_pair) {
  if (axes < axes_ || axes > kMaxAxes) {
    detail::refuse(kAxisMap, "axes is ", axes, "; it needs to be from ", axes_, " to ", kMaxAxes);
  }
  axes_ = axes;
  description_.was_told_axes = true;
}

AxisMap AxisMap::sectioned(const std::vector<int>& sections) {
  std::vector<int> axis_of_pair;
  axis_of_pair.reserve(total_pairs(sections));
  int axes = 0;
  for (const int section : sections) axis_of_pair.insert(axis_of_pair.end(), section, axes++);
  return {axis_of_pair, axes};
}

AxisMap AxisMap::interleaved(const std::vector<int>& sections) {
  const int pairs = total_pairs(sections);
  const auto axes = static_cast<int>(sections.size());
  std::vector<int> axis_of_pair(pairs, 0);
  for (int pair = 0; pair < pairs; ++pair) {
    if (pair < axes * sections[pair % axes]) axis_of_pair[pair] = pair % axes;
  }
  return {axis_of_pair, axes};
}

int AxisMap::axis_of(int pair) const {
  if (pair < 0 || pair >= pairs_) {
    detail::refuse<IndexError>(kAxisMap, "pair is ", pair, "; it must be from 0 to ", pairs_ - 1);
  }
  return static_cast<int>((description_.bits[pair / 16] >> (pair % 16 * 2)) & 3U);
}

}  // namespace ropewalk
