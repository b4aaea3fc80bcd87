#pragma once

#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>

#include "plan/plan.hpp"

// What a kernel is compiled for, along independent axes. Code that is left out saves latency and
// registers.
namespace ropewalk::detail {

/// The tables and `computed` are for plain rotations: one position for each token, and heads whose
/// rotated channels come first and fill whole units, as do the others.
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
  plain,     ///< At most a rotation.
  norm,      ///< Also a plain norm.
  encoded,   ///< Also encodings with given scales.
  extended,  ///< Every step of a write.
  gather,    ///< The way back from any encoding.
  shift,     ///< From a cache back into it.
};

/// A fixed hint to the caches saves a thread the choice at each load and store.
enum class Eviction { as_planned, first, normal };

// Whether code for `compiled` also serves a call that has `needed`.

constexpr bool includes(AngleAxis compiled, AngleAxis needed) {
  return compiled == needed || (compiled == AngleAxis::any && needed != AngleAxis::distances);
}

constexpr bool includes(CacheAxis compiled, CacheAxis needed) {
  return compiled == needed || compiled == CacheAxis::any || needed == CacheAxis::none;
}

constexpr bool includes(StepAxis compiled, StepAxis needed) {
  const bool has_encodings = compiled == StepAxis::encoded || compiled == StepAxis::extended;
  switch (needed) {
    case StepAxis::plain: return has_encodings || compiled == StepAxis::norm || compiled == needed;
    case StepAxis::norm: return has_encodings || compiled == needed;
    case StepAxis::encoded: return has_encodings;
    default: return compiled == needed;
  }
}

/// The most general angles that go with some steps.
constexpr AngleAxis angles_for(StepAxis steps) {
  if (steps == StepAxis::gather) return AngleAxis::none;
  return steps == StepAxis::shift ? AngleAxis::distances : AngleAxis::any;
}

/// One of `Types`, which are listed in the order of an axis's values.
template <auto Value, class... Types>
using ForAxis = std::tuple_element_t<static_cast<std::size_t>(Value), std::tuple<Types...>>;

/// `Index` is the type of strides and counts. Sources and targets have their channels side by side
/// if `HasContiguousRows`. Only a variant that `TakesBatches` has code for the gaps between
/// a batch's sequences, and with any angles for a grid.
template <class T, int N, AngleAxis A, CacheAxis C, StepAxis S, class Index, bool HasContiguousRows,
          Eviction Evicts = Eviction::as_planned, bool TakesBatches = false>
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
  static constexpr Eviction kEviction = Evicts;
  static constexpr bool kTakesBatches = TakesBatches;
  static constexpr bool kHasOneRow = false;
  static constexpr bool kRotates = A != AngleAxis::none;
  static constexpr bool kHasPlainHeads =
      kRotates && A != AngleAxis::any && A != AngleAxis::distances;
  static constexpr bool kHasCache = C != CacheAxis::none;
  static constexpr bool kGathers = S == StepAxis::gather;
  static constexpr bool kShifts = S == StepAxis::shift;
  static constexpr bool kReadsCache = kGathers || kShifts;
  static constexpr bool kExtends = S == StepAxis::extended;
  static constexpr bool kNormalises = includes(S, StepAxis::norm);
  // Quantised keys are shifted as floats.
  static constexpr bool kMayQuantise = kShifts ? sizeof(T) == 4 : sizeof(T) > 1;
  static constexpr bool kEncodes = (includes(S, StepAxis::encoded) || kReadsCache) && kMayQuantise;
  static constexpr bool kHasGroups = (kExtends || kReadsCache) && kMayQuantise;
  static constexpr bool kHasTargetInPages = kExtends && kHasCache;
  static constexpr bool kWritesGroups = kHasGroups && !kGathers;
};

/// For a short call of the team mapping, in which no thread needs a loop over its heads.
template <class V>
struct WithOneRow : V {
  static constexpr bool kHasOneRow = true;
};

inline StepAxis steps_needed(const Plan& plan, const Tensor& tensor) {
  if (plan.rotation.shifts) return StepAxis::shift;
  if (plan.gathers) return StepAxis::gather;
  if (tensor.is_extended()) return StepAxis::extended;
  if (tensor.is_encoded()) return StepAxis::encoded;
  return tensor.norm.enabled ? StepAxis::norm : StepAxis::plain;
}

}  // namespace ropewalk::detail
