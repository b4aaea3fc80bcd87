#include "launch/host_job.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "blocks/fault.hpp"
#include "plan/refuse.hpp"

namespace ropewalk::detail {
namespace {

InstructionSet best_instruction_set() {
#ifdef ROPEWALK_X86_KERNELS
  // Every CPU with AVX2 also has F16C, which older compilers cannot ask for.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
    return InstructionSet::portable;
  }
  const bool has_avx512 = __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq");
  return has_avx512 ? InstructionSet::avx512 : InstructionSet::avx2;
#else
  return InstructionSet::portable;
#endif
}

InstructionSet allowed_instruction_set() {
  const char* variable = std::getenv("ROPEWALK_MAX_CPU_ISA");
  const std::string_view name = variable == nullptr ? "" : variable;
  if (name == "portable") return InstructionSet::portable;
  if (name == "avx2") return InstructionSet::avx2;
  if (name == "avx512" || name.empty()) return InstructionSet::avx512;
  refuse("ropewalk", "ROPEWALK_MAX_CPU_ISA is '", name, "'; it must be portable, avx2 or avx512");
}

void throw_at_bad_index(const std::string& label, const Plan& plan) {
  if (!plan.rotation.enabled && !plan.addressing.enabled) return;
  for (std::int64_t token = 0; token < plan.tokens; ++token) {
    if (const Fault fault = find_fault<kAnyWrite>(plan.rotation, plan.addressing, token)) {
      refuse<IndexError>(label, "token ", token, " has ", name_of(fault.kind), " ", fault.value,
                         "; it must be from ", fault.lowest, " to ", fault.highest);
    }
  }
}

}  // namespace

HostJob prepare_host_job(const std::string& label, Plan& plan) {
  if (plan.status == nullptr) throw_at_bad_index(label, plan);
  [[maybe_unused]] static const InstructionSet set =
      std::min(best_instruction_set(), allowed_instruction_set());
#ifdef ROPEWALK_X86_KERNELS
  if (set == InstructionSet::avx512) return make_host_job<InstructionSet::avx512>(plan);
  if (set == InstructionSet::avx2) return make_host_job<InstructionSet::avx2>(plan);
#endif
  return make_host_job<InstructionSet::portable>(plan);
}

}  // namespace ropewalk::detail
