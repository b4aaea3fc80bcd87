#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "kernels/gpu/kernel_list.hpp"

// Every kernel of a backward pass through norms. A call takes the first entry that serves it.
namespace ropewalk::detail {

enum class BackwardMapping {
  warps,       ///< A team is a warp, which holds vectors and their sums in registers.
  wide_teams,  ///< The same in a team of several warps, for a norm across heads.
  loops,       ///< A warp loops over any vector, with the sums in the workspace.
};

/// What an entry serves, or what a call needs.
struct BackwardFeatures {
  BackwardMapping mapping;  ///< Loops also serve a call that asks for another.
  unsigned types;
  StepAxis steps;
  AngleAxis angles = AngleAxis::any;
  int pack_bytes = kWidestPackBytes;  ///< 0 for single elements.
  bool has_strided_rows = false;      ///< A head's channels need not be side by side.
};

namespace kernel_list {

using enum BackwardMapping;

inline constexpr auto kBackwardEntries = std::to_array<BackwardFeatures>({
    {warps, k16Bits, norm, Angles::float_table},
    {warps, k16Bits, norm, Angles::native_table},
    {warps, k16Bits, norm, Angles::computed},
    {warps, k16Bits | kFloats, norm},
    {warps, k16Bits | kFloats, extended},
    {warps, k16Bits | kFloats, extended, Angles::any, 16, true},
    {warps, k16Bits, extended, Angles::any, 8},  // Rotary widths such as 24, 40 and 72.

    {wide_teams, k16Bits, norm, Angles::float_table},
    {wide_teams, k16Bits, norm, Angles::native_table},
    {wide_teams, k16Bits | kFloats, norm},
    {wide_teams, k16Bits, extended},

    {loops, k16Bits | kFloats, extended, Angles::any, 16, true},
    {loops, k16Bits | kFloats | kDoubles, extended, Angles::any, 0, true},
});

}  // namespace kernel_list

inline constexpr const auto& kBackwardKernels = kernel_list::kBackwardEntries;

/// The size of the list if no entry with the call's pack serves it.
constexpr std::size_t backward_entry_for(const BackwardFeatures& call) {
  const auto serves = [&](const BackwardFeatures& entry) {
    return (entry.mapping == call.mapping || entry.mapping == BackwardMapping::loops) &&
           (entry.types & call.types) != 0 && includes(entry.steps, call.steps) &&
           includes(entry.angles, call.angles) && entry.pack_bytes == call.pack_bytes &&
           (entry.has_strided_rows || !call.has_strided_rows);
  };
  return std::ranges::find_if(kBackwardKernels, serves) - kBackwardKernels.begin();
}

static_assert(backward_entry_for({BackwardMapping::loops, kDoubles, StepAxis::extended,
                                  AngleAxis::any, 0, true}) < kBackwardKernels.size());

/// These leave a thread 128 registers, or 168 for a LayerNorm on wide packs in a warp.
constexpr LaunchBounds bounds_of(const BackwardFeatures& entry) {
  if (entry.mapping == BackwardMapping::wide_teams) return {kWidestTeam, 1};
  const bool needs_more_registers = entry.mapping == BackwardMapping::warps &&
                                    entry.steps == StepAxis::extended &&
                                    entry.pack_bytes == kWidestPackBytes;
  return {.resident_blocks = needs_more_registers ? 3U : 4U};
}

}  // namespace ropewalk::detail
