#pragma once

#include <cstdint>

#include "kernels/cpu/kernel.hpp"

namespace ropewalk::detail {

/// Takes one tensor of one token through RowSteps, in packs of at most `widest`. Wider registers
/// would gain it little, so AVX-512 uses that of AVX2, which keeps the build short.
using RowRunner = void(const Plan& plan, const CpuTensor& work, int widest, std::int64_t token,
                       const Lookups<std::int64_t>::Found& found);

template <cpu::InstructionSet Set>
RowRunner run_rows;

template <>
RowRunner run_rows<cpu::InstructionSet::portable>;
template <>
RowRunner run_rows<cpu::InstructionSet::neon>;
template <>
RowRunner run_rows<cpu::InstructionSet::avx2>;

}  // namespace ropewalk::detail
