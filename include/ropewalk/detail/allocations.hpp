#pragma once

#include <type_traits>
#include <utility>

#include "ropewalk/detail/array.hpp"

namespace ropewalk::detail {

// Of Kokkos's record of an allocation. Both do nothing once Kokkos has been finalised.
bool add_owner(void* record);
void remove_owner(void* record);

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
  explicit Allocations(void* record)
      : records_{record}, count_(record != nullptr && add_owner(record) ? 1 : 0) {}

  ROPEWALK_FUNCTION constexpr Allocations(const Allocations& other) { share(other); }

  ROPEWALK_FUNCTION constexpr Allocations& operator=(const Allocations& other) {
    if (this == &other) return *this;
    clear();
    share(other);
    return *this;
  }

  ROPEWALK_FUNCTION constexpr ~Allocations() { clear(); }

 private:
  template <int>
  friend class Allocations;

  template <int Other>
  ROPEWALK_FUNCTION constexpr void share([[maybe_unused]] const Allocations<Other>& other) {
#if !ROPEWALK_ON_GPU
    for (int i = 0; i < other.count_; ++i) {
      if (add_owner(other.records_[i])) records_[count_++] = other.records_[i];
    }
#endif
  }

  ROPEWALK_FUNCTION constexpr void clear() {
#if !ROPEWALK_ON_GPU
    while (count_ > 0) remove_owner(records_[--count_]);
#endif
  }

  void* records_[Capacity] = {};
  int count_ = 0;
};

/// Of a View, or of a public object that refers to some.
template <class Argument>
decltype(auto) allocations_of(const Argument& argument) {
  if constexpr (requires { typename Argument::array_layout; }) {
    // Kokkos's public interface cannot share a View's allocation without keeping the View's type.
    return Allocations<1>(argument.impl_track().template get_record<void>());
  } else {
    return Access::allocations(argument);
  }
}

}  // namespace ropewalk::detail
