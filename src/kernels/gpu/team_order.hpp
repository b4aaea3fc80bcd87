#pragma once

#include <cstdint>

#include "kernels/gpu/gpu_size.hpp"
#include "kernels/staged/staging.hpp"

// The teams of the team mapping. From slowest to fastest they go by run of tokens, tensor from the
// last to the first, tokens and heads.
namespace ropewalk::detail {

/// How one tensor is divided among teams.
struct TensorTeams {
  Divisor teams_of_a_token;
  std::uint32_t heads = 0;
  std::uint32_t heads_of_a_team = 0;
  std::uint32_t turner_bits = 0;  ///< 2^turner_bits threads work out a token's angles.
  std::uint32_t slot_set = 0;     ///< Which such set of threads for all tokens finds the slots.
  Staging staging;
};

struct TeamOrder {
  std::uint32_t team_size = 0;
  std::uint32_t scratch_lines = 0;
  std::uint32_t run_tokens = 1;
  std::uint32_t run_teams = 0;
  std::uint32_t first_in_run[kMaxTensors] = {};
  TensorTeams tensors[kMaxTensors];
  bool has_one_row = false;  ///< No thread needs a loop.
};

/// Lanes cannot hold a head as wide as MLA's compressed q. So its norm is taken as one across its
/// blocks, which has the same bits.
void fold_wide_heads(Plan& plan);

/// Whether one head of each tensor does, together with a token's angles.
bool fits_in_scratch(const Plan& plan, const GpuSize& gpu);

/// Whether some array runs along the tokens, or lanes cannot hold a head or a group, or a team
/// cannot hold all its heads at once.
bool teams_need_loops(const Plan& plan, const GpuSize& gpu);

TeamOrder order_teams(const Plan& plan, std::uint32_t pack, const GpuSize& gpu);

}  // namespace ropewalk::detail
