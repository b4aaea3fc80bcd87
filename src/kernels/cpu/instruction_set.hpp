#pragma once

#include <string_view>

#include "arch/cpu.hpp"

namespace ropewalk::detail {

/// The best that both the processor and ROPEWALK_MAX_CPU_ISA allow.
cpu::InstructionSet chosen_instruction_set();

/// As ROPEWALK_MAX_CPU_ISA spells it.
std::string_view name_of_chosen_instruction_set();

}  // namespace ropewalk::detail
