#pragma once

#include <cstdint>

#include "plan/features.hpp"

// A CPU's way through a plan: a thread takes whole tokens.
namespace ropewalk::detail {

struct HostJob {
  const Plan* plan;
  /// Does one token, or returns its bad index.
  Fault (*run)(const HostJob& job, std::int64_t token);
  Features features[kMaxStreams];  ///< Of each stream.
};

enum class InstructionSet { portable, avx2, avx512 };

/// Defined once for each instruction set, by compiling one source file with different flags.
template <InstructionSet Set>
HostJob make_host_job(Plan& plan);

template <>
HostJob make_host_job<InstructionSet::portable>(Plan& plan);
template <>
HostJob make_host_job<InstructionSet::avx2>(Plan& plan);
template <>
HostJob make_host_job<InstructionSet::avx512>(Plan& plan);

}  // namespace ropewalk::detail
