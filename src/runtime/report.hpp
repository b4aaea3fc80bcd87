#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>

#include "plan/plan.hpp"

namespace ropewalk::detail {

/// Counts a skipped token. The first to be counted is the one that is described.
KOKKOS_INLINE_FUNCTION void record(BadIndices& status, std::int64_t token, const Fault& fault) {
  if (Kokkos::atomic_fetch_add(&status.count, std::int64_t{1}) != 0) return;
  status.kind = fault.kind;
  status.token = token;
  status.value = fault.value;
}

}  // namespace ropewalk::detail
