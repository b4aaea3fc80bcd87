#pragma once

#include <type_traits>
#include <utility>

#include "ropewalk/detail/array.hpp"
#include "ropewalk/detail/kokkos_compat.hpp"

namespace ropewalk::detail {

/// Keeps the memory of up to `Capacity` Views alive, as copies of them would, whatever their types.
/// Unlike a View, it may outlive Kokkos::finalize, and then frees nothing. In a kernel it counts
/// nothing.
template <int Capacity>
class Allocations {
 public:
  Allocations() = default;

  /// Shares what `parts` do. Only this fills one, so the capacity is checked as it compiles.
  template <int... Capacities>
  static Allocations joined(const Allocations<Capacities>&... parts) {
    static_assert((Capacities + ... + 0) <= Capacity,
                  "ropewalk: this object has too little room for the Views that it refers to");
    Allocations all;
    (all.share(parts), ...);
    return all;
  }

  /// An unmanaged View has no record.
  explicit Allocations(AllocationRecord* record) : records_{record}, count_(record ? 1 : 0) {
    if (record != nullptr) AllocationRecord::increment(record);
  }

  KOKKOS_FUNCTION Allocations(const Allocations& other) { share(other); }

  KOKKOS_FUNCTION Allocations& operator=(const Allocations& other) {
    if (this == &other) return *this;
    clear();
    share(other);
    return *this;
  }

  KOKKOS_FUNCTION ~Allocations() { clear(); }

 private:
  template <int>
  friend class Allocations;

  template <int Other>
  KOKKOS_FUNCTION void share([[maybe_unused]] const Allocations<Other>& other) {
#if !ROPEWALK_ON_GPU
    if (other.count_ == 0 || !Kokkos::is_initialized()) return;
    for (int i = 0; i < other.count_; ++i) {
      AllocationRecord::increment(other.records_[i]);
      records_[count_++] = other.records_[i];
    }
#endif
  }

  KOKKOS_FUNCTION void clear() {
#if !ROPEWALK_ON_GPU
    if (count_ == 0 || !Kokkos::is_initialized()) return;
    while (count_ > 0) AllocationRecord::decrement(records_[--count_]);
#endif
  }

  AllocationRecord* records_[Capacity] = {};
  int count_ = 0;
};

/// Of a View, or of a public object that refers to some.
template <class Argument>
decltype(auto) allocations_of(const Argument& argument) {
  if constexpr (requires { typename Argument::array_layout; }) {
    return Allocations<1>(record_of(argument));
  } else {
    return Access::allocations(argument);
  }
}

}  // namespace ropewalk::detail
