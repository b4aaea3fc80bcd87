#pragma once

#include "ropewalk/detail/entry_points.hpp"
#include "ropewalk/detail/view_adapter.hpp"

namespace ropewalk {

/// Call this once before capturing a CUDA graph. Kokkos makes a blocking copy the first time it
/// launches from an object file, which a capture forbids; this gets all of ropewalk's done.
template <class Exec>
void warm_up(const Exec& exec) {
  detail::warm_up(detail::instance_of(exec));
}

}  // namespace ropewalk
