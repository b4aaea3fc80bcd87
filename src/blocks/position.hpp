#pragma once

#include <cstdint>

#include "blocks/indices.hpp"
#include "plan/features.hpp"

// From a token to its row of angles. Fetching and checking are separate steps, so that a GPU thread
// can start its other loads in between.
namespace ropewalk::detail {

template <Features F>
inline constexpr int kAxes = has(F, kPerPair) ? AxisMap::kMaxAxes : 1;

template <Features F>
struct FetchedPosition {
  Fetched on_axis[kAxes<F>];
  Fetched adapter;
};

template <Features F>
struct Position {
  std::int64_t on_axis[kAxes<F>];  ///< Table rows, or for computed angles positions.
  std::int64_t adapter;
};

template <Features F>
ROPEWALK_FUNCTION bool has_ids(const Rotation& rotation) {
  return takes<F, kIds, kTokenAngles | kRagged>(rotation.positions.data != nullptr);
}

template <Features F>
ROPEWALK_FUNCTION bool has_adapters(const Rotation& rotation) {
  return has(F, kAdapters) && rotation.adapters.data != nullptr;
}

template <Features F>
ROPEWALK_FUNCTION FetchedPosition<F> fetch_position(const Rotation& rotation, std::int64_t token) {
  FetchedPosition<F> fetched{};
  if (has_ids<F>(rotation)) fetched.on_axis[0] = fetch<F>(rotation.positions, token);
  ROPEWALK_UNROLL
  for (int axis = 1; axis < kAxes<F>; ++axis) {
    if (axis < rotation.axes) {
      fetched.on_axis[axis] = fetch<F>(rotation.positions, token, axis * rotation.axis_stride);
    }
  }
  if (has_adapters<F>(rotation)) fetched.adapter = fetch<F>(rotation.adapters, token);
  return fetched;
}

ROPEWALK_FUNCTION Fault find_ragged_position(const Rotation& rotation, std::int64_t token,
                                             std::int64_t& position) {
  Sequence sequence;
  if (const Fault fault = find_sequence(rotation.ragged, token, sequence)) return fault;
  position = 0;
  if (sequence.number < 0) return {};
  position = index_at(rotation.starts, sequence.number);
  // A start that is out of range is reported as it is; adding to it might overflow.
  if (is_below(position, rotation.position_limit)) position += token - sequence.begin;
  return {};
}

/// The table rows that a token may read.
struct Segment {
  std::int64_t begin;
  std::int64_t end;
};

ROPEWALK_FUNCTION Fault find_segment(const Rotation& rotation, std::int64_t adapter,
                                     Segment& segment) {
  const std::int64_t* bounds = rotation.segment_bounds;
  if (!rotation.by_row_offset) {
    if (!is_below(adapter, rotation.adapter_count)) {
      return {IndexKind::adapter, adapter, 0, rotation.adapter_count - 1};
    }
    if (bounds != nullptr) {
      segment = {load_shared<std::int64_t>(bounds + adapter),
                 load_shared<std::int64_t>(bounds + adapter + 1)};
    }
    return {};
  }
  if (!is_below(adapter, segment.end)) return {IndexKind::row_offset, adapter, 0, segment.end - 1};
  segment.begin = adapter;
  for (int next = static_cast<int>(rotation.adapter_count) - 1; next > 0; --next) {
    const auto bound = load_shared<std::int64_t>(bounds + next);
    if (bound > adapter) segment.end = bound;
  }
  return {};
}

template <Features F>
ROPEWALK_FUNCTION Position<F> as_fetched(const Rotation& rotation,
                                         const FetchedPosition<F>& fetched) {
  Position<F> position;
  ROPEWALK_UNROLL
  for (int axis = 0; axis < kAxes<F>; ++axis) {
    position.on_axis[axis] = value_of(rotation.positions, fetched.on_axis[axis]);
  }
  position.adapter = value_of(rotation.adapters, fetched.adapter);
  return position;
}

/// Checks a position as it was fetched, and turns it into the rows to read.
template <Features F>
ROPEWALK_FUNCTION Fault resolve_position(const Rotation& rotation, std::int64_t token,
                                         Position<F>& position) {
  if (!has_ids<F>(rotation)) position.on_axis[0] = token;
  if (has(F, kRagged) && rotation.ragged.cu_seqlens.data != nullptr) {
    if (const Fault fault = find_ragged_position(rotation, token, position.on_axis[0]))
      return fault;
  }
  if (!has(F, kIds | kRagged)) return {};
  Segment segment{0, rotation.position_limit};
  if (has_adapters<F>(rotation)) {
    if (const Fault fault = find_segment(rotation, position.adapter, segment)) return fault;
  }
  const std::int64_t limit = segment.end - segment.begin;
  ROPEWALK_UNROLL
  for (std::int64_t& value : position.on_axis) {
    if (!is_below(value, limit)) return {IndexKind::position, value, 0, limit - 1};
    value += segment.begin;
  }
  return {};
}

/// All the steps at once.
template <Features F>
ROPEWALK_FUNCTION Fault find_position(const Rotation& rotation, std::int64_t token,
                                      Position<F>& position) {
  if (!uses<F, kPairings>(rotation.enabled)) return {};
  position = as_fetched(rotation, fetch_position<F>(rotation, token));
  return resolve_position(rotation, token, position);
}

}  // namespace ropewalk::detail
