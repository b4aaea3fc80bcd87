#pragma once

#include <cstdint>

#include "plan/plan.hpp"

namespace ropewalk::detail {

/// A TargetInPages for activations of T.
template <class T, class Int>
class TypedTargetInPages {
 public:
  TypedTargetInPages() = default;

  ROPEWALK_FUNCTION explicit TypedTargetInPages(const TargetInPages& target)
      : factors_(target.factors.as<const void, Int>()),
        sequence_length_(target.sequence_length),
        multiplier_(target.multiplier),
        is_enabled_(target.enabled),
        factors_are_float32_(target.factors_are_float32) {}

  ROPEWALK_FUNCTION explicit operator bool() const { return is_enabled_; }

  [[nodiscard]] ROPEWALK_FUNCTION BasicSlot<Int> slot_of(Int token) const {
    const auto [sequence, place] = sequence_length_.divide(static_cast<std::uint32_t>(token));
    return {static_cast<std::int32_t>(sequence), place};
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool has_factors() const { return factors_.data != nullptr; }

  [[nodiscard]] ROPEWALK_FUNCTION float factor(const BasicSlot<Int>& slot,
                                               std::uint32_t head) const {
    const void* place = factors_[slot.page][slot.offset].from(head).data;
    if (factors_are_float32_) return arch::load<float>(place, false) * multiplier_;
    return as_floats<T>(arch::load<Bits<T, 1>>(place, false)).at[0] * multiplier_;
  }

 private:
  StridedView<const void, 3, Int> factors_;
  Divisor sequence_length_;
  float multiplier_ = 1;
  bool is_enabled_ = false;
  bool factors_are_float32_ = false;
};

}  // namespace ropewalk::detail
