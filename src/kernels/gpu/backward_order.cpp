#include "kernels/gpu/backward_order.hpp"

#include <algorithm>
#include <bit>

#include "plan/packs.hpp"
#include "plan/types.hpp"

namespace ropewalk::detail {
namespace {

constexpr std::int64_t kThreadsOfAMultiprocessor = 2048;

/// Whether a norm needs more than its weights, in the backward pass.
bool is_extended(const Tensor& tensor) {
  return tensor.norm.subtract_mean || tensor.norm.after_rotation ||
         tensor.norm.bias.data != nullptr;
}

std::uint32_t units_in_a_span(const Backward& backward, int part, int pack) {
  return std::max(units_in(backward.gradient(part).head, pack) * backward.heads_in_a_span(part),
                  1U);
}

/// All of the order but its shares. Returns the pack.
int choose_mapping(const Backward& backward, const GpuSize& gpu, BackwardOrder& order) {
  const Plan& plan = backward.plan;
  const int pack = kWidestPackBytes / static_cast<int>(size_of(plan.type));
  order.team_size = gpu.warp;
  if (plan.type == Type::float64 || widest_pack(plan, Alignment::required) < pack ||
      !has_contiguous_rows(plan) || !fits_32_bits(plan)) {
    return 1;
  }
  std::uint32_t widest = 0;
  for (int part = 0; part < backward.parts(); ++part)
    widest = std::max(widest, units_in_a_span(backward, part, pack));
  const bool extends = std::ranges::any_of(tensors_of(plan), is_extended);
  if (widest > (extends ? gpu.warp : kWidestTeam)) return 1;
  order.mapping = widest > gpu.warp ? BackwardMapping::wide_teams : BackwardMapping::warps;
  order.steps = extends ? StepAxis::extended : StepAxis::norm;
  order.team_size = divide_up(widest, gpu.warp) * gpu.warp;
  return pack;
}

}  // namespace

BackwardOrder order_backward(Backward& backward, const GpuSize& gpu) {
  const Plan& plan = backward.plan;
  BackwardOrder order;
  const int pack = choose_mapping(backward, gpu, order);
  use_pack(backward, pack, Alignment::required);
  if (order.steps == StepAxis::norm && size_of(plan.type) == 2 && plan.rotation.enabled)
    order.angles = angles_needed(plan, pack, true);

  // A warp adds up the sums in its groups' registers. Otherwise each group needs a row of its own.
  const bool in_warps = order.mapping == BackwardMapping::warps;
  const auto fitting = std::min<std::int64_t>(rows_that_fit(backward), INT32_MAX);
  double teams_for_a_token = 0;
  for (int part = 0; part < backward.parts(); ++part) {
    BackwardShare& share = order.shares[part];
    const std::uint32_t units = units_in_a_span(backward, part, pack);
    share.lanes = Divisor(order.mapping == BackwardMapping::wide_teams
                              ? divide_up(units, kAddingLanes) * kAddingLanes
                              : std::min(std::bit_ceil(units), gpu.warp));
    share.groups = order.team_size / share.lanes.value();
    if (!in_warps) share.groups = std::min<std::uint32_t>(share.groups, fitting);
    share.spans = Divisor(std::max(backward.spans(part), 1U));
    teams_for_a_token += static_cast<double>(share.spans.value()) / share.groups;
  }

  const auto [block, blocks] = backward_bounds(order.mapping, order.steps);
  const std::int64_t resident = std::max<std::int64_t>(gpu.threads / kThreadsOfAMultiprocessor, 1) *
                                (block * blocks / order.team_size);
  const auto tokens_at_once = std::min(
      static_cast<std::int64_t>(static_cast<double>(resident) / teams_for_a_token), plan.tokens);
  std::array<std::int64_t, Backward::kMaxParts> rows{};
  for (int part = 0; part < backward.parts() && plan.tokens > 0; ++part) {
    BackwardShare& share = order.shares[part];
    const std::int64_t rows_of_a_slice = in_warps ? 1 : share.groups;
    const std::int64_t wanted = tokens_at_once == plan.tokens
                                    ? (plan.tokens + share.groups - 1) / share.groups
                                    : tokens_at_once / share.groups;
    share.slices = std::clamp<std::int64_t>(wanted, 1, fitting / rows_of_a_slice);
    share.teams = share.slices * backward.spans(part);
    rows[part] = share.slices * rows_of_a_slice;
  }
  place_partial_sums(backward, rows);
  return order;
}

}  // namespace ropewalk::detail
