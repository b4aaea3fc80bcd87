#pragma once

#include <cstdint>

#include "kernels/coordinates.hpp"
#include "kernels/indices.hpp"

// From a token to its row of angles. Each class has fetch(), which only starts the loads, and
// resolve(), which checks what they brought. A GPU thread starts its other loads in between.
namespace ropewalk::detail {

template <class Int, int Axes>
struct Position {
  Int on_axis[Axes] = {};  ///< Table rows, or for computed angles positions.
  Int adapter = 0;
};

/// One listed position for each token, or else the token's own number.
template <bool TakesBatches>
class ListedPositions {
 public:
  using Fetched = FetchedIndex;
  using Resolved = Position<std::uint32_t, 1>;

  explicit ListedPositions(const Rotation& rotation)
      : ids_(narrowed<std::uint32_t>(rotation.positions)),
        last_(static_cast<std::uint32_t>(rotation.position_limit - 1)),
        gap_(maybe<TakesBatches>(rotation.positions_gap)) {}

  [[nodiscard]] ROPEWALK_FUNCTION Fetched fetch(std::uint32_t token) const {
    if (ids_.data == nullptr) return {static_cast<std::int32_t>(token), 0};
    return detail::fetch(for_token(ids_, gap_, token), token);
  }

  ROPEWALK_FUNCTION Fault resolve(std::uint32_t /*token*/, Fetched fetched,
                                  Resolved& position) const {
    const std::int64_t value = value_of(ids_, fetched);
    position.on_axis[0] = static_cast<std::uint32_t>(fetched.first_word);
    return fault_if(static_cast<std::uint64_t>(value) > last_,
                    {IndexKind::position, value, 0, last_});
  }

 private:
  Indices<std::uint32_t> ids_;
  std::uint32_t last_;
  Maybe<TakesBatches, SequenceGap> gap_;
};

/// Also ragged positions, several axes and adapters; a grid if it `TakesBatches`; and signed
/// distances if it `MayShift`.
template <class Int, bool TakesBatches, bool MayShift = false>
class AnyPositions {
 public:
  static constexpr int kAxes = AxisMap::kMaxAxes;

  struct Resolved : Position<Int, kAxes> {
    Sequence<Int> sequence{};  ///< Of ragged positions.
    Maybe<TakesBatches, Coordinates> coordinates{};
  };

  struct Fetched {
    FetchedIndex on_axis[kAxes];
    FetchedIndex adapter;
  };

  explicit AnyPositions(const Rotation& rotation)
      : ids_(narrowed<Int>(rotation.positions)),
        starts_(narrowed<Int>(rotation.starts)),
        adapters_(narrowed<Int>(rotation.adapters)),
        ragged_(narrowed<Int>(rotation.ragged)),
        segment_bounds_(rotation.segment_bounds),
        limit_(rotation.position_limit),
        adapter_count_(static_cast<Int>(rotation.adapter_count)),
        axis_stride_(static_cast<Int>(rotation.axis_stride)),
        listed_axes_(rotation.positions.data == nullptr ? 0 : rotation.axes),
        by_row_offset_(rotation.by_row_offset),
        has_table_(rotation.steps == nullptr),
        is_ragged_adapted_or_grid_(ragged_.cu_seqlens.data != nullptr ||
                                   adapters_.data != nullptr || rotation.grid),
        shifts_(maybe<MayShift>(rotation.shifts)),
        gap_(maybe<TakesBatches>(rotation.positions_gap)),
        grid_(maybe<TakesBatches>(rotation.grid)) {}

  /// Where a token's first position is, which can be worked out before it may be read.
  [[nodiscard]] ROPEWALK_FUNCTION Indices<Int> locate(Int token) const {
    return row_of(for_token(ids_, gap_, token), token, ids_.byte_stride);
  }

  [[nodiscard]] ROPEWALK_FUNCTION Fetched fetch(Int token) const {
    return fetch(token, locate(token));
  }

  [[nodiscard]] ROPEWALK_FUNCTION Fetched fetch(Int token, const Indices<Int>& own) const {
    Fetched fetched{};
    if (listed_axes_ > 0) fetched.on_axis[0] = detail::fetch<Int>(own, 0);
    if (listed_axes_ > 1) {
      ROPEWALK_UNROLL
      for (int axis = 1; axis < kAxes; ++axis) {
        const Int existing = axis < listed_axes_ ? axis : 0;
        fetched.on_axis[axis] = detail::fetch<Int>(row_of(own, existing, axis_stride_), 0);
      }
    }
    if (adapters_.data != nullptr) fetched.adapter = detail::fetch(adapters_, token);
    return fetched;
  }

  ROPEWALK_FUNCTION Fault resolve(Int token, const Fetched& fetched, Resolved& position) const {
    std::int64_t first = listed_axes_ > 0 ? value_of(ids_, fetched.on_axis[0]) : token;
    Segment segment{0, limit_};
    // One test for all three, since a short call pays for each jump over code.
    if (ROPEWALK_RARELY(is_ragged_adapted_or_grid_)) {
      if (ragged_.cu_seqlens.data != nullptr) {
        if (const Fault fault = find_ragged(token, position.sequence, first)) return fault;
      }
      if (adapters_.data != nullptr) {
        const std::int64_t adapter = value_of(adapters_, fetched.adapter);
        if (const Fault fault = find_segment(adapter, segment)) return fault;
        position.adapter = static_cast<Int>(adapter);
      }
      if constexpr (TakesBatches) {
        if (grid_)
          return find_coordinates(grid_, token, segment.end - segment.begin, position.coordinates);
      }
    }
    const std::int64_t rows = segment.end - segment.begin;
    if constexpr (MayShift) {
      if (shifts_) {
        position.on_axis[0] = static_cast<Int>(first);
        const std::int64_t most = rows <= INT32_MAX ? rows - 1 : INT32_MAX;
        return fault_if(first < -most || first > most, {IndexKind::position, first, -most, most});
      }
    }
    if (!is_below(first, rows)) return {IndexKind::position, first, 0, rows - 1};
    repeat<kAxes>(
        [&](int axis) { position.on_axis[axis] = static_cast<Int>(first + segment.begin); });
    if (listed_axes_ <= 1) return {};
    ROPEWALK_UNROLL
    for (int axis = 1; axis < kAxes; ++axis) {
      const std::int64_t value = value_of(ids_, fetched.on_axis[axis]);
      if (!is_below(value, rows)) return {IndexKind::position, value, 0, rows - 1};
      position.on_axis[axis] = static_cast<Int>(value + segment.begin);
    }
    return {};
  }

 private:
  /// The table rows that a token may read, or the positions for which its frequencies hold.
  struct Segment {
    std::int64_t begin;
    std::int64_t end;
  };

  ROPEWALK_FUNCTION Fault find_ragged(Int token, Sequence<Int>& sequence,
                                      std::int64_t& position) const {
    if (const Fault fault = find_sequence(ragged_, token, sequence)) return fault;
    position = sequence.exists ? index_at(starts_, sequence.number) : 0;
    // A start that is out of range is reported as it is; adding to it might overflow.
    if (sequence.exists && is_below(position, limit_)) position += token - sequence.begin;
    return {};
  }

  ROPEWALK_FUNCTION Fault find_segment(std::int64_t adapter, Segment& segment) const {
    const auto bound = [&](std::int64_t i) {
      return arch::load_read_only<std::int64_t>(segment_bounds_ + i);
    };
    const std::int64_t count = adapter_count_;
    if (!by_row_offset_) {
      if (!is_below(adapter, count)) return {IndexKind::adapter, adapter, 0, count - 1};
      if (segment_bounds_ == nullptr) return {};
      segment = {bound(adapter), bound(adapter + 1)};
      if (!has_table_) segment = {0, segment.end - segment.begin};
      return {};
    }
    if (!is_below(adapter, limit_)) return {IndexKind::row_offset, adapter, 0, limit_ - 1};
    segment.begin = adapter;
    // The rows end at the first bound after the offset.
    for (Int before = 0, after = adapter_count_; after - before > 1;) {
      const Int middle = (before + after) / 2;
      const std::int64_t row = bound(middle);
      if (row > adapter) segment.end = row;
      (row > adapter ? after : before) = middle;
    }
    return {};
  }

  Indices<Int> ids_;
  Indices<Int> starts_;
  Indices<Int> adapters_;
  Sequences<Int> ragged_;
  const std::int64_t* segment_bounds_;
  std::int64_t limit_;
  Int adapter_count_;
  Int axis_stride_;
  int listed_axes_;
  bool by_row_offset_;
  bool has_table_;
  bool is_ragged_adapted_or_grid_;
  Maybe<MayShift, bool> shifts_;
  Maybe<TakesBatches, SequenceGap> gap_;
  Maybe<TakesBatches, Grid> grid_;
};

}  // namespace ropewalk::detail
