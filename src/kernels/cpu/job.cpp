#include "kernels/cpu/job.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "plan/packs.hpp"
#include "plan/refuse.hpp"

namespace ropewalk::detail {
namespace {

using cpu::InstructionSet;

InstructionSet allowed_instruction_set() {
  const char* variable = std::getenv("ROPEWALK_MAX_CPU_ISA");
  const std::string_view name = variable == nullptr ? "" : variable;
  if (name == "portable") return InstructionSet::portable;
  if (name == "avx2") return InstructionSet::avx2;
  if (name == "avx512" || name.empty()) return InstructionSet::avx512;
  refuse("ropewalk", "ROPEWALK_MAX_CPU_ISA is '", name, "'; it must be portable, avx2 or avx512");
}

TokenKernel best_kernel(Plan& plan) {
  [[maybe_unused]] static const InstructionSet set =
      std::min(cpu::best_instruction_set(), allowed_instruction_set());
#ifdef ROPEWALK_X86_KERNELS
  if (set == InstructionSet::avx512) return choose_token_kernel<InstructionSet::avx512>(plan);
  if (set == InstructionSet::avx2) return choose_token_kernel<InstructionSet::avx2>(plan);
#endif
  return choose_token_kernel<InstructionSet::portable>(plan);
}

}  // namespace

CpuJob prepare_cpu_job(Plan& plan) {
  CpuJob job{plan, Lookups<std::int64_t>(plan), best_kernel(plan)};
  for (int i = 0; i < plan.tensor_count; ++i) {
    const Tensor& tensor = plan.tensors[i];
    job.steps[i] = steps_needed(plan, tensor);
    if (!tensor.has_cache()) continue;
    job.caches[i] = has_contiguous_cache(plan, tensor) ? CacheAxis::simple : CacheAxis::any;
  }
  return job;
}

void throw_at_bad_index(const std::string& label, const Plan& plan) {
  if (!plan.rotation.enabled && !plan.addressing.enabled) return;
  const Lookups<std::int64_t> lookups(plan);
  for (std::int64_t token = 0; token < plan.tokens; ++token) {
    if (const Fault fault = lookups.fault_of(token)) {
      refuse<IndexError>(label, "token ", token, " has ", name_of(fault.kind), " ", fault.value,
                         "; it must be from ", fault.lowest, " to ", fault.highest,
                         fault.highest == INT64_MAX ? ", so cu_seqlens must never fall" : "");
    }
  }
}

}  // namespace ropewalk::detail
