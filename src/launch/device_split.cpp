#include "launch/device_split.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "blocks/unit.hpp"
#include "plan/types.hpp"

namespace ropewalk::detail {
namespace {

// Together these keep the threads of one token below 2^31.
constexpr std::uint32_t kMaxLanes = 1U << 14;
constexpr std::uint32_t kMaxGroups = 1U << 14;

constexpr std::uint32_t divide_up(std::uint32_t a, std::uint32_t b) { return (a + b - 1) / b; }
constexpr std::uint32_t round_up(std::uint32_t a, std::uint32_t power_of_two) {
  return (a + power_of_two - 1) & ~(power_of_two - 1);
}

bool reduces(const Plan& plan, const Stream& stream) {
  return stream.norm.enabled || (stream.encoding.scale_per_slot && !plan.gathers);
}

std::uint32_t lanes_of(const Plan& plan, const Stream& stream, int pack, std::uint32_t max_team) {
  if (!reduces(plan, stream)) return std::min(units_in(stream, pack), kMaxLanes);
  // The team is that of the widest pack, so that narrower ones sum in the same order.
  return std::min(std::bit_ceil(units_in(stream, 16 / size_of(plan.type))), max_team);
}

Split split_abreast(const Plan& plan, int pack, int depth) {
  Split split;
  std::uint32_t lanes = 0;
  for (int i = 0; i < plan.stream_count; ++i) {
    split.shares[i].begin = lanes;
    lanes += plan.streams[i].width / pack;
  }
  const std::uint32_t groups = divide_up(plan.streams[0].heads, depth);
  for (Share& share : split.shares) share = {share.begin, Divisor(lanes), groups};
  split.parts = groups * lanes;
  return split;
}

}  // namespace

Features device_features(const Plan& plan, int pack, std::uint32_t max_team) {
  Features features = features_of(plan, pack);
  for (int i = 0; i < plan.stream_count; ++i) {
    const Stream& stream = plan.streams[i];
    if (lanes_of(plan, stream, pack, max_team) != units_in(stream, pack)) features |= kUneven;
    if (plan.rotation.enabled && stream.rotary_dim == 0) features |= kUnrotated;
    if (stream.heads > kMaxGroups) features |= kFar;
  }
  return features;
}

Split split_for_device(const Plan& plan, Features copy, int pack, std::uint32_t max_team,
                       int depth) {
  if (has(copy, kAbreast)) return split_abreast(plan, pack, depth);
  const bool has_teams = std::any_of(plan.streams, plan.streams + plan.stream_count,
                                     [&](const Stream& stream) { return reduces(plan, stream); });
  Split split;
  for (int i = 0; i < plan.stream_count; ++i) {
    const Stream& stream = plan.streams[i];
    const std::uint32_t lanes = lanes_of(plan, stream, pack, max_team);
    const std::uint32_t groups = std::min(divide_up(stream.heads, depth), kMaxGroups);
    split.shares[i] = {split.parts, Divisor(lanes), groups};
    split.parts =
        round_up(split.parts + groups * lanes, has_teams || has(copy, kByWarp) ? max_team : 1);
  }
  const Rows& rows = plan.gathers ? plan.streams[0].target : plan.streams[0].source;
  split.tokens_fastest = pack == 1 && !has_teams && rows.token_stride == size_of(plan.type);
  return split;
}

}  // namespace ropewalk::detail
