#pragma once

#include "driver/machine.hpp"
#include "driver/options.hpp"

namespace ropewalk::perf {

/// Runs the cases through Google Benchmark. Returns whether every one was right, and within
/// the margin of any baseline.
bool run_suite(Machine& machine, const Options& options, const std::vector<Case>& cases, int argc,
               char** argv);

}  // namespace ropewalk::perf
