#pragma once

#include <string>

#include "kernels/cpu/kernel.hpp"

namespace ropewalk::detail {

/// Picks the best kernels that this CPU can run.
CpuJob prepare_cpu_job(Plan& plan);

/// Reads every index, and throws at a bad one.
void throw_at_bad_index(const std::string& label, const Plan& plan);

}  // namespace ropewalk::detail
