#pragma once

#include <cstdint>

#include "kernels/angles.hpp"
#include "kernels/lookups.hpp"

namespace ropewalk::detail {
namespace {

/// The turn of one unit, in reals of E. The code for every kind of angles is long, so the general
/// kernels call one copy of it, which is private to their instruction set.
template <class E, int N>
__attribute__((noinline, flatten)) Turn<E, N> turn_at(
    const Rotation& rotation, const Lookups<std::int64_t>::Positions::Resolved& position,
    const Unit& unit) {
  if (rotation.shifts) return ShiftAngles<E, N>(rotation).fetch(position, unit);
  const AnyAngles<E, N, std::int64_t> angles(rotation);
  return angles.turn(angles.fetch(position, unit));
}

}  // namespace
}  // namespace ropewalk::detail
