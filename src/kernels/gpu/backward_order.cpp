#include "kernels/gpu/backward_order.hpp"

#include <algorithm>
#include <bit>
#include <optional>
#include <span>

#include "kernels/gpu/choice.hpp"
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

std::uint32_t units_in_a_vector(const Backward& backward, int part) {
  return std::max(backward.units[part].value() * backward.heads_in_a_vector(part), 1U);
}

/// An order that still lacks its divisions, if an entry with such packs serves the call.
std::optional<BackwardOrder> order_with_packs(Backward& backward, int pack_bytes,
                                              const GpuSize& gpu) {
  const Plan& plan = backward.plan;
  const auto size = static_cast<int>(size_of(plan.type));
  const int pack = std::max(pack_bytes / size, 1);
  if (pack > widest_pack(plan, Alignment::required)) return std::nullopt;
  use_pack(backward, pack, Alignment::required);
  std::uint32_t widest = 0;
  for (int part = 0; part < backward.parts(); ++part)
    widest = std::max(widest, units_in_a_vector(backward, part));
  const bool extends = std::ranges::any_of(tensors_of(plan), is_extended);
  const bool holds_vectors = fits_32_bits(plan) && widest <= gpu.widest_team;
  const auto mapping = widest > gpu.warp ? BackwardMapping::wide_teams : BackwardMapping::warps;
  const std::size_t entry = backward_entry_for(
      {holds_vectors ? mapping : BackwardMapping::loops, static_cast<unsigned>(size),
       extends ? StepAxis::extended : StepAxis::norm,
       plan.rotation.enabled ? angles_needed(plan, pack) : AngleAxis::any, pack_bytes,
       !has_contiguous_rows(plan)});
  if (entry == kBackwardKernels.size()) return std::nullopt;
  const BackwardMapping chosen = kBackwardKernels[entry].mapping;
  return BackwardOrder{
      entry, chosen,
      chosen == BackwardMapping::loops ? gpu.warp : divide_up(widest, gpu.warp) * gpu.warp};
}

BackwardOrder order_with_widest_packs(Backward& backward, const GpuSize& gpu) {
  for (int bytes = kWidestPackBytes;; bytes /= 2) {
    if (const auto order = order_with_packs(backward, bytes, gpu)) return *order;
  }
}

/// A division that still lacks its slices. The workspace has room for `rows` of partial sums.
BackwardDivision divide_a_team(const Backward& backward, int part, const BackwardOrder& order,
                               std::int64_t rows) {
  const std::uint32_t units = units_in_a_vector(backward, part);
  const std::uint32_t lanes = order.mapping == BackwardMapping::wide_teams
                                  ? divide_up(units, kAddingLanes) * kAddingLanes
                                  : std::min(std::bit_ceil(units), order.team_size);
  const std::uint32_t groups = order.team_size / lanes;
  return {
      .lanes = Divisor(lanes),
      .groups = order.has_a_row_for_each_group() ? std::min<std::uint32_t>(groups, rows) : groups,
      .vectors = Divisor(std::max(backward.vectors(part), 1U))};
}

/// How many tokens the teams that fit on the GPU take together.
std::int64_t tokens_at_once(const BackwardOrder& order, int parts, const GpuSize& gpu) {
  double teams_for_a_token = 0;
  for (const BackwardDivision& division : std::span(order.divisions, parts))
    teams_for_a_token += static_cast<double>(division.vectors.value()) / division.groups;
  const auto [block, blocks] = bounds_of(kBackwardKernels[order.entry]);
  const std::int64_t teams = std::max<std::int64_t>(gpu.threads / kThreadsOfAMultiprocessor, 1) *
                             (block * blocks / order.team_size);
  return static_cast<std::int64_t>(static_cast<double>(teams) / teams_for_a_token);
}

}  // namespace

BackwardOrder order_backward(Backward& backward, const GpuSize& gpu) {
  BackwardOrder order = order_with_widest_packs(backward, gpu);
  const auto most_rows = std::min<std::int64_t>(rows_that_fit(backward), INT32_MAX);
  for (int part = 0; part < backward.parts(); ++part)
    order.divisions[part] = divide_a_team(backward, part, order, most_rows);

  const std::int64_t at_once = tokens_at_once(order, backward.parts(), gpu);
  std::array<std::int64_t, Backward::kMaxParts> rows{};
  for (int part = 0; part < backward.parts(); ++part) {
    BackwardDivision& division = order.divisions[part];
    const std::int64_t rows_of_a_slice = order.has_a_row_for_each_group() ? division.groups : 1;
    const std::int64_t useful = (backward.plan.tokens + division.groups - 1) / division.groups;
    const std::int64_t resident = std::max<std::int64_t>(at_once / division.groups, 1);
    const auto slices = std::min({useful, resident, most_rows / rows_of_a_slice});
    division.slices = Divisor(std::max<std::uint32_t>(slices, 1));
    division.teams = slices * backward.vectors(part);
    rows[part] = slices * rows_of_a_slice;
  }
  place_partial_sums(backward, rows);
  return order;
}

}  // namespace ropewalk::detail
