#pragma once

#include <cstdint>

#include "blocks/position.hpp"
#include "blocks/slot.hpp"

namespace ropewalk::detail {

/// A token's first bad index, if it has one.
template <Features F>
ROPEWALK_FUNCTION Fault find_fault(const Rotation& rotation, const Addressing& addressing,
                                   std::int64_t token) {
  Position<F> position;
  if (const Fault fault = find_position(rotation, token, position)) return fault;
  Slot slot;
  return find_slot<F>(addressing, token, slot);
}

}  // namespace ropewalk::detail
