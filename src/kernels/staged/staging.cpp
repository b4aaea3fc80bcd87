#include "kernels/staged/staging.hpp"

#include <algorithm>
#include <cstdint>

namespace ropewalk::detail {

std::uint64_t Staging::lay_out(std::uint32_t bytes_of_moments) {
  const auto rounded_up = [](std::uint64_t bytes, std::uint64_t unit) {
    return (bytes + unit - 1) / unit * unit;
  };
  const std::uint64_t rows = std::uint64_t{heads} << token_bits;
  moments_start = kStagedTokenBytes << token_bits;
  const std::uint64_t turns = moments_start + rounded_up(rows * bytes_of_moments, 16);
  const std::uint64_t start =
      rounded_up(turns + (std::uint64_t{turns_pitch} << token_bits), sizeof(ScratchLine));
  turns_start = static_cast<std::uint32_t>(turns);
  heads_start = static_cast<std::uint32_t>(start);
  row_step = row(0, head_step) * heads_pitch;
  return start + rows * heads_pitch;
}

void Staging::plan_passes(const Plan& plan, const Tensor& tensor) {
  // A step comes ahead of the last pass if the next one needs its result from other lanes.
  const bool rotates = tensor.head.rotary_dim != 0;
  rotates_before_norm = rotates && tensor.norm.after_rotation;
  rotates_apart = rotates && !rotates_before_norm && (!rotates_packs || tensor.hadamard != 0);
  meets_early = rotates_before_norm || rotates_apart || tensor.norm.adds_up_heads();
  hadamard = tensor.hadamard;
  lanes_that_add =
      std::min(detail::lanes_that_add(tensor.heads, tensor.head.width), 1U << lane_bits);

  const bool is_staged = heads_pitch != 0;
  const bool writes_groups = tensor.groups && !plan.gathers;
  const unsigned all = plan.gathers ? kToTarget : tensor.destinations();
  const unsigned along_tokens = is_staged ? all & stores_along_tokens : 0;
  last.rotates = rotates && !rotates_before_norm && !rotates_apart;
  last.scales = static_cast<bool>(tensor.position_factor);
  last.to = along_tokens != 0 ? along_tokens : all;
  last.keeps = (last.rotates || last.scales) && (last.to != all || writes_groups);
  last.is_plain = last.to == kToTarget && !last.scales && !last.keeps &&
                  (plan.gathers || tensor.has_cache() || !tensor.is_encoded());
  last.along_tokens = along_tokens != 0 || (!is_staged && reads_cache(plan) && loads_along_tokens);
  second_destination = all & ~last.to;
  has_second_store = second_destination != 0 || (along_tokens != 0 && writes_groups);
}

}  // namespace ropewalk::detail
