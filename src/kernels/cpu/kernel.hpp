#pragma once

#include <cstdint>

#include "kernels/lookups.hpp"
#include "ropewalk/detail/arch/cpu.hpp"

// The CPU's mapping: a thread takes whole tokens.
namespace ropewalk::detail {

/// Does one token, or returns its bad index.
using TokenKernel = Fault (*)(const struct CpuJob& job, std::int64_t token);

/// What the threads of one call share.
struct CpuJob {
  const Plan& plan;
  Lookups<std::int64_t> lookups;
  TokenKernel run = nullptr;
  CacheAxis caches[kMaxTensors] = {};  ///< What each tensor needs.
  StepAxis steps[kMaxTensors] = {};
};

/// Also completes the plan with what follows from the choice. It is defined once for each
/// instruction set, by compiling one source file with different flags.
template <cpu::InstructionSet Set>
TokenKernel choose_token_kernel(Plan& plan);

template <>
TokenKernel choose_token_kernel<cpu::InstructionSet::portable>(Plan& plan);
template <>
TokenKernel choose_token_kernel<cpu::InstructionSet::avx2>(Plan& plan);
template <>
TokenKernel choose_token_kernel<cpu::InstructionSet::avx512>(Plan& plan);

}  // namespace ropewalk::detail
