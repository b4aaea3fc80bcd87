#pragma once

#include "ropewalk/detail/array.hpp"
#include "ropewalk/detail/kokkos_compat.hpp"

namespace ropewalk::detail {

/// Keeps the memory of a few Views alive, as copies of them would, whatever their types. Unlike a
/// View, it may outlive Kokkos::finalize, and then frees nothing. In a kernel it counts nothing.
class Allocations {
 public:
  Allocations() = default;

  KOKKOS_FUNCTION Allocations(const Allocations& other) { add(other); }

  KOKKOS_FUNCTION Allocations& operator=(const Allocations& other) {
    if (this == &other) return *this;
    clear();
    add(other);
    return *this;
  }

  KOKKOS_FUNCTION ~Allocations() { clear(); }

  /// An unmanaged View has no record.
  void add(AllocationRecord* record) {
    if (record == nullptr) return;
    AllocationRecord::increment(record);
    records_[count_++] = record;
  }

  KOKKOS_FUNCTION void add([[maybe_unused]] const Allocations& other) {
#if !ROPEWALK_ON_GPU
    if (other.count_ == 0 || !Kokkos::is_initialized()) return;
    for (int i = 0; i < other.count_; ++i) add(other.records_[i]);
#endif
  }

 private:
  KOKKOS_FUNCTION void clear() {
#if !ROPEWALK_ON_GPU
    if (count_ == 0 || !Kokkos::is_initialized()) return;
    while (count_ > 0) AllocationRecord::decrement(records_[--count_]);
#endif
  }

  // The most are those of a stacked table, ragged positions and adapters.
  AllocationRecord* records_[5] = {};
  int count_ = 0;
};

template <class Argument>
void share_allocations(Allocations& allocations, const Argument& argument) {
  if constexpr (Kokkos::is_view<Argument>::value) {
    allocations.add(record_of(argument));
  } else {
    allocations.add(Access::allocations(argument));
  }
}

}  // namespace ropewalk::detail
