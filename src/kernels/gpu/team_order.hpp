#pragma once

#include <cstdint>

#include "kernels/gpu/gpu_size.hpp"
#include "kernels/staging.hpp"

// The teams of the team mapping. From slowest to fastest they go by run of tokens, tensor, tokens
// and heads. A run has as many tokens as the team that has most.
namespace ropewalk::detail {

/// How one tensor is divided among teams.
struct TensorTeams {
  std::uint32_t first_in_run = UINT32_MAX;
  Divisor teams_of_a_token;
  std::uint32_t heads = 0;
  std::uint32_t heads_of_a_team = 0;
  Staging staging;
};

struct TeamOrder {
  std::uint32_t team_size = 0;
  std::uint32_t scratch_lines = 0;
  std::uint32_t run_token_bits = 0;
  std::uint32_t run_teams = 0;
  TensorTeams tensors[kMaxTensors];
};

/// Whether one head of each tensor does, together with a token's angles.
bool fits_in_scratch(const Plan& plan, const GpuSize& gpu);

/// Whether some array runs along the tokens, or a team cannot hold all its heads at once.
bool teams_need_loops(const Plan& plan, const GpuSize& gpu);

/// Packs of `rotated_pack` channels rotate.
TeamOrder order_teams(const Plan& plan, std::uint32_t pack, std::uint32_t rotated_pack,
                      const GpuSize& gpu);

}  // namespace ropewalk::detail
