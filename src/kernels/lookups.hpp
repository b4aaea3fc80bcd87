#pragma once

#include <cstdint>

#include "kernels/positions.hpp"
#include "kernels/slots.hpp"
#include "kernels/variant.hpp"

namespace ropewalk::detail {

/// For a variant that has no positions, or no slots.
template <class Result>
struct NoLookup {
  using Fetched = Absent;
  using Resolved = Result;

  template <class Planned>
  explicit NoLookup(const Planned& /*planned*/) {}
  [[nodiscard]] ROPEWALK_FUNCTION Fetched fetch(std::int64_t /*token*/) const { return {}; }

  template <class... Others>
  ROPEWALK_FUNCTION Fault resolve(std::int64_t /*token*/, const Others&... /*unchanged*/) const {
    return {};
  }
};

/// All the indices of a token. By default it serves every call.
template <class Int, AngleAxis A = AngleAxis::distances, CacheAxis C = CacheAxis::any,
          bool TakesBatches = true>
struct Lookups {
  using Listed = ListedPositions<TakesBatches>;
  using Positions = ForAxis<A, NoLookup<Absent>, Listed, Listed, Listed,
                            AnyPositions<Int, TakesBatches>, AnyPositions<Int, TakesBatches, true>>;
  using Slots = ForAxis<C, NoLookup<BasicSlot<Int>>, SlotMapping<Int>, AnySlots<Int>>;

  struct Fetched {
    typename Positions::Fetched position;
    typename Slots::Fetched slot;
  };

  struct Found {
    typename Positions::Resolved position;
    BasicSlot<Int> slot;
  };

  explicit Lookups(const Plan& plan) : positions(plan.rotation), slots(plan.addressing) {}

  [[nodiscard]] ROPEWALK_FUNCTION Fetched fetch(Int token) const {
    return {positions.fetch(token), slots.fetch(token)};
  }

  /// Returns the token's first bad index, if it has one.
  ROPEWALK_FUNCTION Fault resolve(Int token, const Fetched& fetched, Found& found) const {
    if (const Fault fault = positions.resolve(token, fetched.position, found.position))
      return fault;
    return slots.resolve(token, fetched.slot, found.position, found.slot);
  }

  ROPEWALK_FUNCTION Fault find(Int token, Found& found) const {
    return resolve(token, fetch(token), found);
  }

  [[nodiscard]] ROPEWALK_FUNCTION Fault fault_of(Int token) const {
    Found unused;
    return find(token, unused);
  }

  Positions positions;
  Slots slots;
};

template <class V>
using LookupsFor = Lookups<typename V::Int, V::kAngles, V::kCache, V::kTakesBatches>;

}  // namespace ropewalk::detail
