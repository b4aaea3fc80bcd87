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
  distances,  ///< Of a key shift.
};

enum class CacheAxis {
  none,
  simple,  ///< Contiguous heads, placed by a slot mapping.
  any,
};

enum class StepAxis {
  plain,
  norm,
  any,            ///< Also encodings with given scales.
  gather,         ///< The way back from those.
  grouped,        ///< A plain norm, and groups that has_aligned_groups() accepts.
  extended,       ///< Every step of a write.
  gather_groups,  ///< The way back from any encoding.
  shift,          ///< From a cache back into it.
};

/// The general value of the angles' axis, for steps from `grouped` on.
constexpr AngleAxis angles_for(StepAxis steps) {
  if (steps == StepAxis::gather_groups) return AngleAxis::none;
  return steps == StepAxis::shift ? AngleAxis::distances : AngleAxis::any;
}

/// One of `Types`, which are listed in the order of an axis's values.
template <auto Value, class... Types>
using ForAxis = std::tuple_element_t<static_cast<std::size_t>(Value), std::tuple<Types...>>;

/// `Index` is the type of strides and counts. Sources and targets have their channels side by side
/// if `HasContiguousRows`. `AlwaysEvictsFirst` overrides the plan, which saves a short thread the
/// choice at each load and store. Only a variant that `TakesBatches` has code for the gaps between
/// a batch's sequences, and with any angles for a grid.
template <class T, int N, AngleAxis A, CacheAxis C, StepAxis S, class Index, bool HasContiguousRows,
          bool AlwaysEvictsFirst = false, bool TakesBatches = false>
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
  static constexpr bool kTakesBatches = TakesBatches;
  static constexpr bool kRotates = A != AngleAxis::none;
  static constexpr bool kHasPlainHeads = kRotates && A < AngleAxis::any;
  static constexpr bool kHasCache = C != CacheAxis::none;
  static constexpr bool kGathers = S == StepAxis::gather || S == StepAxis::gather_groups;
  static constexpr bool kShifts = S == StepAxis::shift;
  static constexpr bool kReadsCache = kGathers || kShifts;
  static constexpr bool kExtends = S == StepAxis::extended;
  static constexpr bool kNormalises = S != StepAxis::plain && !kReadsCache;
  // Quantised keys are shifted as floats.
  static constexpr bool kMayQuantise = kShifts ? sizeof(T) == 4 : sizeof(T) > 1;
  static constexpr bool kEncodes = S >= StepAxis::any && S != StepAxis::grouped && kMayQuantise;
  static constexpr bool kHasGroups = S >= StepAxis::grouped && kMayQuantise;
  static constexpr bool kHasAlignedGroups = S == StepAxis::grouped;
  static constexpr bool kWritesGroups = kHasGroups && !kGathers;
};

/// Whether a head is one group, or each half of its rotated part and of its rest is whole groups.
inline bool has_aligned_groups(const Tensor& tensor) {
  const auto& [width, rotary_dim, rotary_offset] = tensor.head;
  const std::uint32_t group = tensor.groups.width.value();
  const bool is_aligned =
      width % (2 * group) == 0 && rotary_dim % (2 * group) == 0 && rotary_offset % group == 0;
  return tensor.groups.quantised_channels == width && (group == width || is_aligned);
}

inline StepAxis steps_needed(const Plan& plan, const Tensor& tensor) {
  if (plan.rotation.shifts) return StepAxis::shift;
  if (plan.gathers) return tensor.groups ? StepAxis::gather_groups : StepAxis::gather;
  if (tensor.position_factor || !tensor.norm.is_plain()) return StepAxis::extended;
  if (tensor.groups) return has_aligned_groups(tensor) ? StepAxis::grouped : StepAxis::extended;
  if (tensor.is_encoded()) return StepAxis::any;
  return tensor.norm.enabled ? StepAxis::norm : StepAxis::plain;
}

}  // namespace ropewalk::detail
