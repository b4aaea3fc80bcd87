#pragma once

#include <string>

#include "kernels/cpu/backward.hpp"
#include "kernels/cpu/kernel.hpp"
#include "ropewalk/detail/cache_side.hpp"

namespace ropewalk::detail {

/// Picks the best kernels that this CPU can run.
CpuJob prepare_cpu_job(Plan& plan);

/// The same, and divides the tokens into slices. Their number does not depend on the threads, so
/// neither do the sums.
BackwardSlice prepare_cpu_backward(Backward& backward);

/// Reads every index, and throws at a bad one.
void throw_at_bad_index(const std::string& label, const Plan& plan);

/// For the device functions.
CpuReader* cpu_reader_for(Type type);

}  // namespace ropewalk::detail
