#include "ropewalk/detail/allocations.hpp"

#include <Kokkos_Core.hpp>

namespace ropewalk::detail {

using AllocationRecord = Kokkos::Impl::SharedAllocationRecord<void, void>;

bool add_owner(void* record) {
  if (!Kokkos::is_initialized()) return false;
  AllocationRecord::increment(static_cast<AllocationRecord*>(record));
  return true;
}

void remove_owner(void* record) {
  if (Kokkos::is_initialized()) AllocationRecord::decrement(static_cast<AllocationRecord*>(record));
}

}  // namespace ropewalk::detail
