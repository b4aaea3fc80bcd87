#include "kernels/cpu/instruction_set.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdlib>

#include "plan/refuse.hpp"

namespace ropewalk::detail {
namespace {

constexpr std::array<std::string_view, 4> kInstructionSets{"portable", "neon", "avx2", "avx512"};

cpu::InstructionSet allowed_instruction_set() {
  const char* variable = std::getenv("ROPEWALK_MAX_CPU_ISA");
  const std::string_view name = variable == nullptr ? "" : variable;
  if (name.empty()) return cpu::InstructionSet::avx512;
  const auto* found = std::find(kInstructionSets.begin(), kInstructionSets.end(), name);
  if (found == kInstructionSets.end()) {
    refuse("ropewalk", "ROPEWALK_MAX_CPU_ISA is '", name,
           "'; it must be portable, neon, avx2 or avx512");
  }
  return static_cast<cpu::InstructionSet>(found - kInstructionSets.begin());
}

cpu::InstructionSet best_allowed_set() {
  const cpu::InstructionSet best = cpu::best_instruction_set();
  const cpu::InstructionSet set = std::min(best, allowed_instruction_set());
  // NEON ranks below AVX2, but an x86 has none.
  return set == cpu::InstructionSet::neon && set != best ? cpu::InstructionSet::portable : set;
}

}  // namespace

cpu::InstructionSet chosen_instruction_set() {
  static const cpu::InstructionSet set = best_allowed_set();
  return set;
}

std::string_view name_of_chosen_instruction_set() {
  return kInstructionSets.at(static_cast<std::size_t>(chosen_instruction_set()));
}

}  // namespace ropewalk::detail
