#pragma once

#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>

#include "plan/plan.hpp"

// The kernels are compiled in variants, along independent axes. On each axis the value `any` serves
// every write, and the others leave out code, which saves latency and registers.
namespace ropewalk::detail {

/// The middle values are for plain rotations: one position for each token, and heads whose rotated
/// channels come first and fill whole units, as do the others.
enum class AngleAxis {
  none,
  float_table,
  native_table,  ///< In the activations' type.
  computed,
  any,
};

enum class CacheAxis {
  none,
  simple,  ///< Contiguous heads, placed by a slot mapping.
  any,
};

enum class StepAxis {
  plain,
  norm,
  any,     ///< Also encodings.
  gather,  ///< The way back, from a cache of any encoding.
};

/// One of `Types`, which are listed in the order of an axis's values.
template <auto Value, class... Types>
using ForAxis = std::tuple_element_t<static_cast<std::size_t>(Value), std::tuple<Types...>>;

/// `Index` is the type of strides and counts. Sources and targets have their channels side by side
/// if `HasContiguousRows`. `AlwaysEvictsFirst` overrides the plan, which saves a short thread the
/// choice at each load and store.
template <class T, int N, AngleAxis A, CacheAxis C, StepAxis S, class Index, bool HasContiguousRows,
          bool AlwaysEvictsFirst = false>
struct Variant {
  using Element = T;
  using Int = Index;
  using Slot = BasicSlot<Int>;

  /// A unit's two packs, in registers.
  using Packs = Two<Bits<T, N>>;

  static constexpr int kPack = N;
  static constexpr AngleAxis kAngles = A;
  static constexpr CacheAxis kCache = C;
  static constexpr bool kHasContiguousRows = HasContiguousRows;
  static constexpr bool kAlwaysEvictsFirst = AlwaysEvictsFirst;
  static constexpr bool kRotates = A != AngleAxis::none;
  static constexpr bool kHasPlainHeads = kRotates && A != AngleAxis::any;
  static constexpr bool kHasCache = C != CacheAxis::none;
  static constexpr bool kGathers = S == StepAxis::gather;
  static constexpr bool kNormalises = S == StepAxis::norm || S == StepAxis::any;
  static constexpr bool kEncodes = (S == StepAxis::any || kGathers) && sizeof(T) > 1;
  static constexpr bool kChoosesScales = S == StepAxis::any && kHasCache && sizeof(T) > 1 &&
                                         sizeof(T) < 8;
};

inline StepAxis steps_needed(const Plan& plan, const Tensor& tensor) {
  if (plan.gathers) return StepAxis::gather;
  if (tensor.is_encoded()) return StepAxis::any;
  return tensor.norm.enabled ? StepAxis::norm : StepAxis::plain;
}

}  // namespace ropewalk::detail
