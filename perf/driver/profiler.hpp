#pragma once

#include <functional>
#include <ostream>
#include <string>

namespace ropewalk::perf {

/// Runs `work` inside a Kokkos profiling region.
void in_region(const std::string& name, const std::function<void()>& work);

/// Runs `work` with Kokkos Tools callbacks that fence and time each region and kernel.
/// If an external tool is loaded, the callbacks are left to it.
void profile(const std::function<void()>& work);

void print_profile(std::ostream& out);

}  // namespace ropewalk::perf
