#pragma once

#include <cstdint>

#include "arch/cpu.hpp"
#include "kernels/lookups.hpp"
#include "kernels/staged/staging.hpp"

// The CPU's kernel, which takes some heads of one token through their steps.
namespace ropewalk::detail {

/// A tensor, or some of its heads, and the variant that it needs.
struct CpuTensor {
  Tensor tensor;
  CacheAxis cache = CacheAxis::none;
  StepAxis steps = StepAxis::plain;
  int plain_pack = 1;  ///< The widest pack in which its head is plain.
  Staging staging{};   ///< With no heads, its steps need no scratch memory.

  /// Those of its heads that are from `first` up to `end`.
  [[nodiscard]] CpuTensor heads(std::int64_t first, std::int64_t end) const;
};

struct CpuTensors {
  CpuTensor at[kMaxTensors];
  int count = 0;

  /// Without gaps, for the tokens of one sequence of a batch.
  [[nodiscard]] CpuTensors in_sequence_of(std::int64_t token) const;
};

/// Skips a token with a bad index. The channels of sources and targets must be side by side.
using TokenKernel = void (*)(const struct CpuJob& job, const CpuTensors& tensors,
                             std::int64_t token);

/// What the threads of one call share.
struct CpuJob {
  const Plan& plan;
  Lookups<std::int64_t> lookups;
  TokenKernel run = nullptr;
  CpuTensors tensors = {};
};

/// A register may hold up to `widest` channels. Also completes the plan with what follows from the
/// choice. It is defined once for each instruction set, by compiling one source file with different
/// flags. A set returns null if the one below it has the code for such narrow packs.
template <cpu::InstructionSet Set>
TokenKernel choose_token_kernel(Plan& plan, int widest);

template <>
TokenKernel choose_token_kernel<cpu::InstructionSet::portable>(Plan& plan, int widest);
template <>
TokenKernel choose_token_kernel<cpu::InstructionSet::neon>(Plan& plan, int widest);
template <>
TokenKernel choose_token_kernel<cpu::InstructionSet::avx2>(Plan& plan, int widest);
template <>
TokenKernel choose_token_kernel<cpu::InstructionSet::avx512>(Plan& plan, int widest);

}  // namespace ropewalk::detail
