#pragma once

#include "kernels/cpu/kernel.hpp"

// The CPU's mapping. Every head of every token is a row, and each thread has an equal share of
// neighbouring rows. So a decode step with fewer tokens than threads still uses them all.
namespace ropewalk::detail {

/// Does share number `share` of `shares`.
void run_share(const CpuJob& job, int share, int shares);

}  // namespace ropewalk::detail
