#include "kernels/gpu/team_order.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "plan/packs.hpp"
#include "plan/types.hpp"

// The sizes here were measured on an H200.
namespace ropewalk::detail {
namespace {

/// The threads that have rows. In a long call, half or twice as many are 1 to 3% slower.
constexpr std::uint32_t kUsualWorkers = 128;

// A call is short if its workers all run at once, beside the threads that look up their tokens.
constexpr double kWavesOfAShortCall = 0.1875;
constexpr double kWavesOfAMiddleCall = 2;

/// In a short call these threads have no rows, and look up the tokens. Without them it takes 0.4 us
/// longer.
constexpr std::uint32_t kSearchers = 64;

/// With 1,024 threads on a multiprocessor, this keeps 128 KiB on their way, and leaves a token's
/// angles room. Twice as much gains on some calls what it loses on others.
constexpr std::uint32_t kBytesOfAThread = 128;
constexpr std::uint32_t kRoomForAngles = 80;

constexpr std::uint32_t kBytesOfASector = 32;

/// Along the tokens, a team of a call of one wave takes this many, or a quarter if it has all
/// heads.
constexpr double kTokensAlongInAWave = 20;

/// A team of many tokens has many angles, so it uses them for this many sets of heads.
constexpr std::uint32_t kRoundsAlongTokens = 2;

// These keep a run's threads below 2^31.
constexpr std::uint32_t kMostTeamsOfAToken = 1 << 14;
constexpr std::uint32_t kMostTokensOfATeam = 64;
constexpr double kMostChannelsOfALongRun = 1 << 27;

std::uint32_t real_size(const Plan& plan) { return plan.type == Type::float64 ? 8 : 4; }

/// Lays out `staging`, and returns its size.
std::uint64_t bytes_of(Staging& staging, const Plan& plan, const Tensor& tensor) {
  return staging.lay_out(tensor.norm.enabled ? 2 * real_size(plan) : 0);
}

/// In the widest packs, and capped at a size that never fits. An odd number of packs puts
/// neighbouring tokens in different banks.
std::uint32_t pitch_of(std::uint64_t bytes, bool is_odd = false) {
  const std::uint32_t packs = divide_up(std::min<std::uint64_t>(bytes, 1 << 20), kWidestPackBytes);
  return (packs | (is_odd ? 1 : 0)) * kWidestPackBytes;
}

std::uint32_t turners_of(const Tensor& tensor) {
  return divide_up(tensor.head.rotary_dim / 2, kPairsAtOnce);
}

/// A head has a unit more if neither its rotated packs nor the others pair up.
bool lanes_hold_heads(const Plan& plan, const Tensor& tensor) {
  constexpr std::uint32_t pack = kChannelsOfALane / 2;
  const bool rotates_packs = static_cast<std::uint32_t>(widest_rotated_pack(plan)) >= pack;
  return units_in(rotates_packs ? tensor.head : HeadShape{tensor.head.width}, pack) <=
         lanes_for(tensor.head.width);
}

bool lanes_hold_groups(const Tensor& tensor) {
  const std::uint32_t width = tensor.groups.width.value();
  return width % kChannelsOfALane == 0 && width <= kNormBlock &&
         !tensor.groups.rule.four_over_six &&
         (width == tensor.head.width || std::has_single_bit(width));
}

bool lies_along_tokens(const Staging& staging) {
  return staging.loads_along_tokens || staging.stores_along_tokens != 0;
}

/// One row and its angles in scratch memory, and which way round memory is moved.
Staging one_row_of(const Plan& plan, const Tensor& tensor) {
  Staging staging{.heads = 1};
  staging.lane_bits = std::countr_zero(lanes_for(tensor.head.width));
  const bool along_slots = has_neighbouring_slots(plan, tensor) && !tensor.groups;
  staging.loads_along_tokens = reads_cache(plan) ? along_slots : is_transposed(tensor.source);
  staging.stores_along_tokens =
      (is_transposed(tensor.target) ? kToTarget : 0U) | (along_slots ? kToCache : 0U);
  const bool is_odd = lies_along_tokens(staging);
  staging.sines_offset =
      pitch_of(std::uint64_t{turners_of(tensor)} * kPairsAtOnce * real_size(plan));
  if (staging.sines_offset != 0) staging.turns_pitch = pitch_of(2 * staging.sines_offset, is_odd);
  if (!plan.gathers || tensor.hadamard != 0)
    staging.heads_pitch = pitch_of(tensor.head.width * size_of(plan.type), is_odd);
  return staging;
}

/// one_row_of(), less what is not needed or does not fit.
Staging contents_of(const Plan& plan, const Tensor& tensor, std::uint32_t pack,
                    const GpuSize& gpu) {
  Staging staging = one_row_of(plan, tensor);
  const auto fits = [&] { return bytes_of(staging, plan, tensor) <= gpu.scratch_bytes; };
  staging.rotates_packs = static_cast<std::uint32_t>(widest_rotated_pack(plan)) >= pack;
  if (plan.rotation.shifts && !tensor.is_extended() && staging.rotates_packs)
    staging.heads_pitch = 0;
  if (!fits()) staging.turns_pitch = 0;
  // The other steps need scratch memory, which is why their heads have a limit.
  if (!fits() && !tensor.is_extended() && !plan.rotation.shifts) staging.heads_pitch = 0;
  if (tensor.groups) {
    staging.groups = tensor.groups.width.divide(tensor.head.width).quotient;
    staging.group_lanes = lanes_for(tensor.groups.width.value());
    staging.lanes_hold_groups = lanes_hold_groups(tensor);
  }
  return staging;
}

/// What all the tensors of a call share.
struct Sizes {
  double waves;  ///< How many times the call would fill the GPU if a thread took one row.
  bool is_short;
  std::uint32_t rows;    ///< Of a thread, if its lanes hold them.
  std::uint32_t tokens;  ///< The most that are of use to a team.
  std::uint32_t workers = 0;
  std::uint32_t searchers = 0;  ///< The team's last threads, which are workers too in a long call.
};

/// A call that only sums has no stores to keep the memory busy, and gains a sixth from more loads.
std::uint32_t bytes_of_a_thread(const Plan& plan) {
  return plan.tensors[0].norm.writes_sums ? 2 * kBytesOfAThread : kBytesOfAThread;
}

/// Along the tokens, neighbouring threads should move two sectors together, or one if their team
/// would be large. But a shorter call gains more from having many teams: up to ten times, if each
/// must go through all its tokens' heads.
std::uint32_t tokens_along(const Plan& plan, const Tensor& tensor, const Sizes& sizes) {
  const bool has_all_heads = tensor.norm.adds_up_heads();
  const std::uint32_t sector = kBytesOfASector / size_of(plan.type);
  const bool is_large = has_all_heads || sector * lanes_for(tensor.head.width) > kUsualWorkers;
  const double enough =
      std::ceil(kTokensAlongInAWave / (has_all_heads ? 4 : 1) * std::sqrt(sizes.waves));
  return std::bit_ceil(
      static_cast<std::uint32_t>(std::min<double>(enough, is_large ? sector : 2 * sector)));
}

/// A middle call gains 4% from twice as many, but one that only sums loses a third.
std::uint32_t usual_workers(const Plan& plan, const Sizes& sizes) {
  const bool is_middle = !sizes.is_short && sizes.waves <= kWavesOfAMiddleCall;
  return is_middle && !plan.tensors[0].norm.writes_sums ? 2 * kUsualWorkers : kUsualWorkers;
}

/// A thread takes as few rows as fill the GPU once. A team widens if it must hold more than usual.
Sizes sizes_of(const Plan& plan, const TeamOrder& order, const GpuSize& gpu) {
  // The registers let half of the GPU's threads run.
  const double waves = static_cast<double>(plan.tokens) * channels_of_a_token(plan) /
                       kChannelsOfALane / static_cast<double>(gpu.threads);
  // Rows that need no scratch memory are best taken as if they had 16 bits.
  const std::int64_t size = order.tensors[0].staging.heads_pitch == 0 ? 2 : size_of(plan.type);
  const double most = bytes_of_a_thread(plan) / static_cast<double>(kChannelsOfALane * size);
  Sizes sizes{.waves = waves,
              .is_short = waves <= kWavesOfAShortCall,
              .rows = static_cast<std::uint32_t>(std::min(std::ceil(2 * waves), most)),
              .tokens = std::bit_ceil(static_cast<std::uint32_t>(
                  std::min<std::int64_t>(plan.tokens, kMostTokensOfATeam)))};
  double workers = usual_workers(plan, sizes);
  for (int i = 0; i < plan.tensor_count; ++i) {
    const Tensor& tensor = plan.tensors[i];
    const Staging& staging = order.tensors[i].staging;
    const double heads = tensor.norm.adds_up_heads() ? std::max(tensor.heads / sizes.rows, 1U) : 1;
    const double tokens =
        lies_along_tokens(staging) ? std::min(tokens_along(plan, tensor, sizes), sizes.tokens) : 1;
    workers = std::max(workers, heads * tokens * (1U << staging.lane_bits));
  }
  sizes.workers =
      divide_up(static_cast<std::uint32_t>(std::min<double>(workers, gpu.widest_team)), 64) * 64;
  sizes.searchers = sizes.is_short ? kSearchers : std::bit_floor(sizes.workers);
  return sizes;
}

/// Chooses how many tokens and heads a team holds together.
void choose_rows(const Plan& plan, const Tensor& tensor, const Sizes& sizes, Staging& staging) {
  const std::uint32_t side_by_side = sizes.workers >> staging.lane_bits;
  std::uint32_t rows =
      side_by_side * std::max(sizes.rows / divide_up(tensor.head.width, kNormBlock), 1U);
  // Tokens are a power of two. In a long call, rounding that up costs less than a half-empty team.
  if (sizes.rows > 1) rows += rows / 3;
  std::uint32_t tokens = rows / tensor.heads;
  if (sizes.is_short && turners_of(tensor) > 0)
    tokens = std::min(tokens, kSearchers / turners_of(tensor));
  if (lies_along_tokens(staging)) tokens = tokens_along(plan, tensor, sizes);
  staging.token_bits = std::countr_zero(
      std::bit_floor(std::clamp(tokens, 1U, std::min(side_by_side, sizes.tokens))));
  const std::uint32_t teams =
      tensor.norm.adds_up_heads()
          ? 1
          : divide_up(tensor.heads, std::max(rows >> staging.token_bits, 1U));
  staging.heads = divide_up(tensor.heads, teams);
}

/// Gives up first what is not needed to move whole sectors.
void shrink_to_fit(const Plan& plan, const Tensor& tensor, const Sizes& sizes, const GpuSize& gpu,
                   Staging& staging) {
  const bool along_tokens = lies_along_tokens(staging);
  const std::uint32_t usual =
      std::min((bytes_of_a_thread(plan) + kRoomForAngles) * sizes.workers, gpu.scratch_bytes);
  while (!along_tokens && staging.token_bits > 0 && bytes_of(staging, plan, tensor) > usual)
    --staging.token_bits;
  while (bytes_of(staging, plan, tensor) > gpu.scratch_bytes &&
         (staging.heads > 1 || staging.token_bits > 0)) {
    if (staging.heads > 1) {
      staging.heads = divide_up(staging.heads, 2);
    } else {
      --staging.token_bits;
    }
  }
}

/// Completes `teams`, whose rows are chosen.
void share_out(const Tensor& tensor, const Sizes& sizes, TensorTeams& teams) {
  Staging& staging = teams.staging;
  const std::uint32_t rounds =
      lies_along_tokens(staging) && !sizes.is_short ? kRoundsAlongTokens : 1;
  teams.heads = tensor.heads;
  teams.heads_of_a_team =
      tensor.norm.adds_up_heads()
          ? tensor.heads
          : std::max(staging.heads * rounds, divide_up(tensor.heads, kMostTeamsOfAToken));
  teams.teams_of_a_token = Divisor(divide_up(tensor.heads, teams.heads_of_a_team));
  staging.head_step = sizes.workers >> staging.lane_bits >> staging.token_bits;
  const std::uint32_t searchers = sizes.searchers >> staging.token_bits;
  teams.turner_bits = std::countr_zero(std::min(std::bit_ceil(turners_of(tensor)), searchers));
  teams.slot_set = (searchers >> teams.turner_bits) - 1;
}

/// The code for q, k and v together overflows the instruction cache, so a long run, in which they
/// take turns, gains up to a tenth. But without a q, a cache's lines had better be written whole.
void choose_runs(const Plan& plan, TeamOrder& order) {
  for (const TensorTeams& teams : order.tensors)
    order.run_tokens = std::max(order.run_tokens, teams.staging.tokens());
  if (!plan.tensors[0].has_slots()) {
    const auto tokens = static_cast<double>(plan.tokens);
    const double widest = std::max<double>(channels_of_a_token(plan), 1 << 13);
    const double runs = std::ceil(tokens * widest / kMostChannelsOfALongRun);
    order.run_tokens *= static_cast<std::uint32_t>(std::ceil(tokens / runs / order.run_tokens));
  }
  for (int i = plan.tensor_count - 1; i >= 0; --i) {
    const TensorTeams& teams = order.tensors[i];
    order.first_in_run[i] = order.run_teams;
    order.run_teams +=
        teams.teams_of_a_token.value() * (order.run_tokens >> teams.staging.token_bits);
  }
}

}  // namespace

void fold_wide_heads(Plan& plan) {
  for (Tensor& tensor : tensors_of(plan)) {
    const auto [width, rotary_dim, rotary_offset] = tensor.head;
    if (tensor.heads != 1 || !tensor.norm.enabled || tensor.is_extended() || tensor.has_cache() ||
        rotary_dim != 0 || width <= kNormBlock || width > kFewHeads * kNormBlock ||
        width % kNormBlock != 0)
      continue;
    tensor.heads = width / kNormBlock;
    tensor.head.width = kNormBlock;
    tensor.norm.across_heads = true;
    tensor.norm.weight.byte_strides[0] = kNormBlock * tensor.norm.weight.byte_strides[1];
    for (auto* view : {&tensor.source, &tensor.target})
      view->byte_strides[1] = kNormBlock * view->byte_strides[2];
  }
}

bool fits_in_scratch(const Plan& plan, const GpuSize& gpu) {
  return std::ranges::all_of(tensors_of(plan), [&](const Tensor& tensor) {
    Staging staging = one_row_of(plan, tensor);
    return bytes_of(staging, plan, tensor) <= gpu.scratch_bytes;
  });
}

bool teams_need_loops(const Plan& plan, const GpuSize& gpu) {
  return !has_contiguous_rows(plan) ||
         std::ranges::any_of(tensors_of(plan), [&](const Tensor& tensor) {
           Staging staging = one_row_of(plan, tensor);
           if (tensor.norm.adds_up_heads()) staging.heads = tensor.heads;
           return !lanes_hold_heads(plan, tensor) || tensor.heads > kMostTeamsOfAToken ||
                  (tensor.groups && !plan.gathers && !lanes_hold_groups(tensor)) ||
                  (tensor.hadamard != 0 && reads_cache(plan)) || lies_along_tokens(staging) ||
                  bytes_of(staging, plan, tensor) > gpu.scratch_bytes;
         });
}

TeamOrder order_teams(const Plan& plan, std::uint32_t pack, const GpuSize& gpu) {
  TeamOrder order;
  for (int i = 0; i < plan.tensor_count; ++i)
    order.tensors[i].staging = contents_of(plan, plan.tensors[i], pack, gpu);
  const Sizes sizes = sizes_of(plan, order, gpu);
  order.team_size = std::min(sizes.workers + (sizes.is_short ? kSearchers : 0), gpu.widest_team);
  // Only the kernel that gathers one row needs no more registers than its general one.
  order.has_one_row = sizes.is_short || plan.gathers;
  for (int i = 0; i < plan.tensor_count; ++i) {
    const Tensor& tensor = plan.tensors[i];
    TensorTeams& teams = order.tensors[i];
    choose_rows(plan, tensor, sizes, teams.staging);
    shrink_to_fit(plan, tensor, sizes, gpu, teams.staging);
    share_out(tensor, sizes, teams);
    teams.staging.plan_passes(plan, tensor);
    order.scratch_lines = std::max(
        order.scratch_lines, divide_up(bytes_of(teams.staging, plan, tensor), sizeof(ScratchLine)));
    order.has_one_row &= teams.heads_of_a_team <= teams.staging.head_step &&
                         turners_of(tensor) <= 1U << teams.turner_bits;
  }
  choose_runs(plan, order);
  return order;
}

}  // namespace ropewalk::detail
