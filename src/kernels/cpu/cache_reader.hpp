#pragma once

#include "arch/cpu.hpp"
#include "ropewalk/detail/cache_side.hpp"

namespace ropewalk::detail {

/// For rows of `type`. AVX-512 uses that of AVX2, which keeps the build short.
using ReaderChooser = CpuReader*(Type type);

template <cpu::InstructionSet Set>
ReaderChooser choose_reader;

template <>
ReaderChooser choose_reader<cpu::InstructionSet::portable>;
template <>
ReaderChooser choose_reader<cpu::InstructionSet::neon>;
template <>
ReaderChooser choose_reader<cpu::InstructionSet::avx2>;

}  // namespace ropewalk::detail
