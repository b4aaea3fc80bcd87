#include "launch/device_split.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>

#include "blocks/unit.hpp"
#include "plan/types.hpp"

namespace ropewalk::detail {
int knob(const char* n) { return getenv(n) ? atoi(getenv(n)) : 0; }
int tune[8] = {knob("T0"), knob("T1"), knob("T2"), knob("T3")};
namespace {

// Together these keep the threads of one token below 2^31.
constexpr std::uint32_t kMaxLanes = 1U << 14;
constexpr std::uint32_t kMaxGroups = 1U << 14;

// About the number of threads that a large GPU holds at once.
constexpr std::int64_t kResidentThreads = 1 << 18;

constexpr std::uint32_t divide_up(std::uint32_t a, std::uint32_t b) { return (a + b - 1) / b; }
constexpr std::uint32_t round_up(std::uint32_t a, std::uint32_t power_of_two) {
  return (a + power_of_two - 1) & ~(power_of_two - 1);
}

bool reduces(const Plan& plan, const Stream& stream) {
  return stream.norm.enabled || (stream.encoding.scale_per_slot && !plan.gathers);
}

/// More heads for each thread spread the cost of its indices and angles, but make it wait for
/// memory several times over. That pays only when there are threads to spare.
std::uint32_t heads_per_thread(const Plan& plan, int pack, Features features) {
  if (tune[0] != 0) return tune[0];
  std::int64_t channels = 0;
  for (int i = 0; i < plan.stream_count; ++i) {
    channels += std::int64_t{plan.streams[i].heads} * plan.streams[i].width;
  }
  const double waves = static_cast<double>(plan.tokens) * static_cast<double>(channels) /
                       static_cast<double>(kResidentThreads * 2 * pack);
  std::uint32_t wanted = 2;
  if (has(features, kNorm | kPerPair)) wanted = 4;
  if (pack * size_of(plan.type) < 16) wanted = 8;
  while (wanted > 1 && waves < wanted) wanted /= 2;
  return wanted;
}

}  // namespace

Split split_for_device(const Plan& plan, int pack, std::uint32_t max_team) {
  Split split;
  split.features = features_of(plan, pack);
  const bool has_teams = !plan.gathers && has(split.features, kNorm | kSlotScales);
  const std::uint32_t usual_rounds = heads_per_thread(plan, pack, split.features);

  for (int i = 0; i < plan.stream_count; ++i) {
    const Stream& stream = plan.streams[i];
    const std::uint32_t units = units_in(stream, pack);
    std::uint32_t lanes = std::min(units, kMaxLanes);
    std::uint32_t rounds = usual_rounds;
    if (tune[1] != 0 && i == 1) rounds = tune[1];
    if (reduces(plan, stream)) {
      // The team is that of the widest pack, so that narrower ones sum in the same order.
      lanes = std::min(std::bit_ceil(units_in(stream, 16 / size_of(plan.type))), max_team);
      if (lanes < units) rounds = 1;
    }
    if (lanes != units) split.features |= kUneven;

    std::uint32_t groups = std::min(divide_up(stream.heads, rounds), kMaxGroups);
    std::uint32_t head_limit = stream.heads;
    if (reduces(plan, stream)) {
      groups = round_up(groups, max_team / lanes);
      head_limit = divide_up(stream.heads, groups) * groups;
    }
    split.shares[i] = {split.parts, Divisor<std::uint32_t>(lanes), groups, head_limit};
    split.parts = round_up(split.parts + groups * lanes, has_teams ? max_team : 1);
  }

  const Rows& rows = plan.gathers ? plan.streams[0].target : plan.streams[0].source;
  split.tokens_fastest = pack == 1 && !has_teams && rows.token_stride == size_of(plan.type);
  return split;
}

}  // namespace ropewalk::detail
