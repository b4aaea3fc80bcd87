#pragma once

#include "kernels/cpu/kernel.hpp"

// The CPU's mapping. Every head of every token is a row, and each thread has an equal part of
// neighbouring rows. So a decode step with fewer tokens than threads still uses them all.
namespace ropewalk::detail {

/// Does part number `part` of `parts`.
void run_part(const CpuJob& job, int part, int parts);

}  // namespace ropewalk::detail
