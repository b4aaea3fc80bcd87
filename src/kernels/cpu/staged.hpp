#pragma once

#include <cstdint>

#include "kernels/cpu/kernel.hpp"

namespace ropewalk::detail {

/// A thread's scratch memory holds the widest head of doubles, and stays in a level 1 cache.
inline constexpr std::uint32_t kCpuScratchBytes = 33 << 10;

/// Takes one tensor of one token through Passes, in packs of at most `widest`. Wider registers
/// would gain it little, so AVX-512 uses that of AVX2, which keeps the build short.
using StagedRunner = void(const Plan& plan, const CpuTensor& work, int widest, std::int64_t token,
                          const Lookups<std::int64_t>::Found& found);

template <cpu::InstructionSet Set>
StagedRunner run_staged;

template <>
StagedRunner run_staged<cpu::InstructionSet::portable>;
template <>
StagedRunner run_staged<cpu::InstructionSet::neon>;
template <>
StagedRunner run_staged<cpu::InstructionSet::avx2>;

}  // namespace ropewalk::detail
