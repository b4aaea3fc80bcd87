#pragma once

#include <string>

#include "launch/host_kernel.hpp"

namespace ropewalk::detail {

/// Picks the best kernels that this CPU can run.
/// Unless the plan has a Status, first reads every index, and throws at a bad one.
HostJob prepare_host_job(const std::string& label, Plan& plan);

}  // namespace ropewalk::detail
