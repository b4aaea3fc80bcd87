#pragma once

#include <cstdint>

#include "arch/cpu.hpp"
#include "kernels/lookups.hpp"
#include "plan/backward.hpp"

namespace ropewalk::detail {

/// Takes a slice of neighbouring tokens through the backward pass, into that row of partial sums.
using BackwardSlice = void (*)(const Backward& backward, const Lookups<std::int64_t>& lookups,
                               std::int64_t slice);

/// Like choose_token_kernel. AVX-512 uses that of AVX2, which keeps the build short.
using BackwardChooser = BackwardSlice(Backward& backward, int widest);

template <cpu::InstructionSet Set>
BackwardChooser choose_backward_slice;

template <>
BackwardChooser choose_backward_slice<cpu::InstructionSet::portable>;
template <>
BackwardChooser choose_backward_slice<cpu::InstructionSet::neon>;
template <>
BackwardChooser choose_backward_slice<cpu::InstructionSet::avx2>;

}  // namespace ropewalk::detail
