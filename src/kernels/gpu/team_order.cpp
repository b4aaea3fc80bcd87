#include "kernels/gpu/team_order.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "plan/packs.hpp"
#include "plan/types.hpp"

// The sizes here follow from an H200's registers, scratch memory and latency.
namespace ropewalk::detail {
namespace {

constexpr std::uint32_t kUsualTeam = 128;

/// With 1,024 threads on a multiprocessor, this keeps 128 KiB on their way.
constexpr std::uint32_t kBytesOfAThread = 128;

/// Without scratch memory to limit it, a thread takes this many for each search of a slot.
constexpr std::uint32_t kUnstagedChannelsOfAThread = 128;

/// The least that neighbouring threads should move together: a line of the L1 cache along channels,
/// and two sectors along tokens.
constexpr std::uint32_t kLeastBytesAlongChannels = 128;
constexpr std::uint32_t kLeastBytesAlongTokens = 64;

/// A team of many tokens has many angles, so it uses them for this many sets of heads.
constexpr std::uint32_t kRoundsAlongTokens = 4;

/// This keeps a run's teams below 2^31.
constexpr std::uint32_t kMostTeamsOfAToken = 1 << 16;

std::uint32_t real_size(const Plan& plan) { return plan.type == Type::float64 ? 8 : 4; }

/// An odd number of lines puts neighbouring tokens in different banks.
std::uint64_t pitch_of(std::uint64_t bytes, bool is_odd) {
  return ((bytes + sizeof(ScratchLine) - 1) / sizeof(ScratchLine) | (is_odd ? 1 : 0)) *
         sizeof(ScratchLine);
}

std::uint64_t turns_pitch(const Plan& plan, const Tensor& tensor) {
  const std::uint64_t bytes = std::uint64_t{tensor.head.rotary_dim} * real_size(plan);
  return bytes == 0 ? 0 : pitch_of(bytes, true);
}

std::uint64_t heads_pitch(const Plan& plan, const Tensor& tensor, bool along_tokens = true) {
  return plan.gathers ? 0 : pitch_of(tensor.head.width * size_of(plan.type), along_tokens);
}

bool fits(std::uint64_t bytes, const GpuSize& gpu) {
  return bytes + 2 * std::uint64_t{kStagedTokenBytes} <= gpu.scratch_bytes;
}

ThreadGrid grid_of(std::uint32_t units, std::uint32_t threads_of_a_token) {
  const std::uint32_t columns = divide_up(units, divide_up(units, threads_of_a_token));
  return {Divisor(columns), threads_of_a_token / columns};
}

std::uint8_t lane_bits(std::uint32_t channels) {
  return std::countr_zero(
      std::min(std::bit_ceil(divide_up(channels, kChannelsOfALane)), kMostLanes));
}

/// What all the tensors of a call share.
struct Sizes {
  std::uint32_t pack;
  std::uint32_t rotated_pack;
  std::uint32_t units_of_a_thread;
  std::uint32_t team_size;
  bool stages_heads;
};

/// A short call gives each thread one unit. A team widens if it must hold more than that.
Sizes sizes_of(const Plan& plan, std::uint32_t pack, std::uint32_t rotated_pack,
               const GpuSize& gpu) {
  const double waves = static_cast<double>(plan.tokens) * channels_of_a_token(plan) / pack /
                       static_cast<double>(gpu.threads);
  // From a cache, nothing can be loaded before the slot is known, so most units go straight on.
  const bool stages_heads =
      !reads_cache(plan) ||
      (plan.rotation.shifts && (plan.tensors[0].groups || rotated_pack != pack));
  const double most = stages_heads
                          ? kBytesOfAThread / (2.0 * pack * static_cast<double>(size_of(plan.type)))
                          : kUnstagedChannelsOfAThread / (2.0 * pack);
  const double units = std::clamp(std::ceil(waves), 1.0, most);
  double widest = 0;
  for (const Tensor& tensor : tensors_of(plan)) {
    const double heads = tensor.norm.across_heads ? tensor.heads : 1;
    widest = std::max(widest, heads * units_in(tensor.head, pack));
  }
  const auto threads = static_cast<std::uint32_t>(std::min<double>(widest / units, kWidestTeam));
  return {pack, rotated_pack, static_cast<std::uint32_t>(units),
          std::clamp(divide_up(threads, 64) * 64, kUsualTeam, gpu.widest_team), stages_heads};
}

/// What lies in scratch memory, and which way round memory is moved.
Staging contents_of(const Plan& plan, const Tensor& tensor, const Sizes& sizes,
                    const GpuSize& gpu) {
  Staging staging{.rotary_dim = tensor.head.rotary_dim, .rotary_offset = tensor.head.rotary_offset};
  const bool along_slots = has_neighbouring_slots(plan, tensor) && !tensor.groups;
  staging.loads_along_tokens = reads_cache(plan) ? along_slots : is_transposed(tensor.source);
  staging.stores_along_tokens = (is_transposed(tensor.target) ? kToTarget : 0U) |
                                (along_slots ? (plan.gathers ? kToTarget : kToCache) : 0U);
  const bool along_tokens = staging.loads_along_tokens || staging.stores_along_tokens != 0;
  const std::uint64_t heads = heads_pitch(plan, tensor, along_tokens);
  const std::uint64_t turns = turns_pitch(plan, tensor);
  if (fits(heads + turns, gpu)) staging.turns_pitch = turns;
  if (!sizes.stages_heads) return staging;
  // These steps need scratch memory, which is why their heads have a limit.
  if (fits(heads, gpu) || tensor.is_extended() || plan.rotation.shifts) {
    staging.heads_pitch = heads;
  } else {
    staging.stores_along_tokens = 0;
  }
  return staging;
}

/// Raises `scratch_bytes` to what its teams need.
TensorTeams divide(const Plan& plan, const Tensor& tensor, const Sizes& sizes, const GpuSize& gpu,
                   std::uint32_t& scratch_bytes) {
  Staging staging = contents_of(plan, tensor, sizes, gpu);
  const bool along_tokens = staging.loads_along_tokens || staging.stores_along_tokens != 0;
  const auto size = static_cast<std::uint32_t>(size_of(plan.type));
  const std::uint32_t units = units_in(tensor.head, sizes.pack);
  const std::uint32_t usual_rows = std::max(sizes.team_size * sizes.units_of_a_thread / units, 1U);
  // Tokens are a power of two. In a long call, rounding that up costs less than a half-empty team.
  const std::uint32_t rows = sizes.units_of_a_thread > 1 ? usual_rows + usual_rows / 3 : usual_rows;

  const std::uint32_t least_columns =
      std::min(units, kLeastBytesAlongChannels / (sizes.pack * size));
  const std::uint32_t wanted_tokens =
      along_tokens ? kLeastBytesAlongTokens / size
                   : std::max(std::min(rows / tensor.heads, sizes.team_size / least_columns), 1U);
  const auto all_tokens = static_cast<std::uint32_t>(std::min<std::int64_t>(plan.tokens, 64));
  staging.token_bits =
      std::countr_zero(std::min(std::bit_floor(wanted_tokens), std::bit_ceil(all_tokens)));

  const std::uint32_t wanted_heads = std::max(rows >> staging.token_bits, 1U);
  const bool has_rounds = along_tokens && sizes.units_of_a_thread > 1;
  const std::uint32_t teams =
      tensor.norm.across_heads
          ? 1
          : std::min(divide_up(tensor.heads, wanted_heads * (has_rounds ? kRoundsAlongTokens : 1)),
                     kMostTeamsOfAToken);
  std::uint32_t heads = divide_up(tensor.heads, teams);
  staging.heads = has_rounds ? std::min(heads, wanted_heads) : heads;

  // Give up first what is not needed to move whole sectors.
  const std::uint32_t moments = tensor.norm.enabled ? 2 * real_size(plan) : 0;
  std::uint64_t bytes = 0;
  while ((bytes = staging.lay_out(moments)) > gpu.scratch_bytes &&
         (staging.heads > 1 || staging.token_bits > 0)) {
    if (staging.token_bits == 0 || (along_tokens && staging.heads > 1)) {
      staging.heads = divide_up(staging.heads, 2);
    } else {
      --staging.token_bits;
    }
  }
  if (!has_rounds && !tensor.norm.across_heads && tensor.heads <= kMostTeamsOfAToken)
    heads = staging.heads;
  scratch_bytes = std::max(scratch_bytes, static_cast<std::uint32_t>(bytes));

  const std::uint32_t threads = sizes.team_size >> staging.token_bits;
  staging.units = grid_of(units, threads);
  staging.pairs =
      grid_of(std::max(staging.rotary_dim / std::max(sizes.rotated_pack, 2U), 1U), threads);
  staging.norm_lane_bits = lane_bits(tensor.head.width);
  if (tensor.groups) {
    staging.groups = tensor.groups.width.divide(tensor.head.width).quotient;
    // Every lane works out the scale, so in a long call each takes twice the channels.
    const std::uint32_t channels =
        divide_up(tensor.groups.width.value(), sizes.units_of_a_thread > 1 ? 2 : 1);
    const std::uint8_t bits = std::min<int>(lane_bits(channels), std::countr_zero(threads));
    const ThreadGrid grid = grid_of(staging.groups, threads >> bits);
    staging.group_lane_bits = bits;
    staging.group_lanes = {Divisor(grid.columns.value() << bits), grid.heads};
  }
  return {0, Divisor(divide_up(tensor.heads, heads)), tensor.heads, heads, staging};
}

}  // namespace

bool fits_in_scratch(const Plan& plan, const GpuSize& gpu) {
  return std::ranges::all_of(tensors_of(plan), [&](const Tensor& tensor) {
    return fits(heads_pitch(plan, tensor) + turns_pitch(plan, tensor), gpu);
  });
}

bool teams_need_loops(const Plan& plan, const GpuSize& gpu) {
  return !has_contiguous_rows(plan) ||
         std::ranges::any_of(tensors_of(plan), [&](const Tensor& tensor) {
           const std::uint64_t head = heads_pitch(plan, tensor) + sizeof(Moments<double>);
           return has_neighbouring_slots(plan, tensor) || tensor.heads > kMostTeamsOfAToken ||
                  (tensor.norm.across_heads &&
                   !fits(tensor.heads * head + turns_pitch(plan, tensor), gpu));
         });
}

TeamOrder order_teams(const Plan& plan, std::uint32_t pack, std::uint32_t rotated_pack,
                      const GpuSize& gpu) {
  const Sizes sizes = sizes_of(plan, pack, rotated_pack, gpu);
  TeamOrder order;
  order.team_size = sizes.team_size;
  std::uint32_t scratch_bytes = 0;
  for (int i = 0; i < plan.tensor_count; ++i) {
    order.tensors[i] = divide(plan, plan.tensors[i], sizes, gpu, scratch_bytes);
    order.run_token_bits = std::max(order.run_token_bits, order.tensors[i].staging.token_bits);
  }
  order.scratch_lines = divide_up(scratch_bytes, sizeof(ScratchLine));
  for (TensorTeams& tensor : std::span(order.tensors, plan.tensor_count)) {
    tensor.first_in_run = order.run_teams;
    order.run_teams += tensor.teams_of_a_token.value()
                       << (order.run_token_bits - tensor.staging.token_bits);
  }
  return order;
}

}  // namespace ropewalk::detail
