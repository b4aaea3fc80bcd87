#pragma once

#include <cstdint>

#include "blocks/pipeline.hpp"
#include "launch/device_split.hpp"

namespace ropewalk::detail {

/// A GPU's way through a plan: a thread takes one unit, of one head or of a few.
template <class T, int N, Features F>
struct DeviceKernel {
  Split split;
  Plan plan;

  /// Does a work item. One item of each token is told of its bad index, if it has one.
  template <class Report>
  ROPEWALK_FUNCTION void run(std::uint32_t item, const Report& report) const {
    const auto [outer, inner] = split.inner.divide(item);
    const bool tokens_fastest = N == 1 && split.tokens_fastest;
    const std::int64_t token = split.first_token + (tokens_fastest ? inner : outer);
    const std::uint32_t part = tokens_fastest ? outer : inner;
    if (const Fault fault = run_part(token, part); fault && part == 0) report(token, fault);
  }

 private:
  static constexpr int kWidestPack = 16 / sizeof(T);
  static constexpr bool kHasTeams = has(F, kNorm | kSlotScales);

  struct Work {
    const Stream& stream;
    const Share& share;
    Team team;
    Row row;
  };

  /// What a thread starts to load one head ahead.
  struct Loaded {
    Two<Bits<T, N>> bits{};
    float scale = 1;
  };

  [[nodiscard]] ROPEWALK_FUNCTION bool has_slots() const {
    return has(F, kCache) && plan.addressing.enabled;
  }

  [[nodiscard]] ROPEWALK_FUNCTION Fault run_part(std::int64_t token, std::uint32_t part) const {
    // The longest chains of dependent loads start first.
    const bool rotates = has(F, kPairings) && plan.rotation.enabled;
    const auto position = rotates ? fetch_position<F>(plan.rotation, token) : FetchedPosition<F>{};
    const Fetched entry = has(F, kCache) ? fetch_entry<F>(plan.addressing, token) : Fetched{};

    int which = 0;
    ROPEWALK_UNROLL
    for (int i = 1; i < (has(F, kCache) ? kMaxStreams : 2); ++i) {
      if (part >= split.shares[i].begin) which = i;
    }
    const Share& share = split.shares[which];
    const auto [group, lane] = share.lanes.divide(part - share.begin);
    if (kHasTeams && group >= share.groups) return {};
    const Work work{plan.streams[which], share, {lane, share.lanes.value()}, {token, group, {}}};

    if constexpr (has(F, kGather)) {
      return gather(work, entry);
    } else {
      RowFactors<T> of_row;
      std::uint32_t index = lane;
      do {
        if (const Fault fault = write(work, index, position, entry, of_row)) return fault;
        index += work.team.size;
      } while (has(F, kUneven) && index < units_in(work.stream, N));
      return {};
    }
  }

  /// Takes unit `index` of each of the thread's heads.
  ROPEWALK_FUNCTION Fault write(const Work& work, std::uint32_t index, const FetchedPosition<F>& fetched,
                                Fetched entry, RowFactors<T>& of_row) const {
    const Stream& stream = work.stream;
    const bool interleaved = is_interleaved<F>(plan.rotation);
    const Unit unit = unit_of<N, F>(stream, interleaved, index);
    // Threads without a unit or a head stay, since their team's reduction needs them.
    const bool has_unit = !(kHasTeams && has(F, kUneven)) || index < units_in(stream, N);
    const auto is_live = [&](const Row& row) {
      return has_unit && (!kHasTeams || row.head < stream.heads);
    };
    const auto start_loading = [&](const Row& row) {
      if (!is_live(row)) return Loaded{};
      return Loaded{load<T, N, F>(stream.source, row, unit), load_scale<F>(stream, row)};
    };

    Row row = work.row;
    Loaded next = start_loading(row);
    UnitFactors<T, N> of_unit;
    if constexpr (has(F, kNorm)) {
      if (stream.norm.enabled && has_unit) of_unit.gains = load_gains<T, N>(stream.norm, unit);
    }
    if constexpr (has(F, kPairings)) {
      if (plan.rotation.enabled) {
        Position<F> position;
        if (const Fault fault = resolve_position(plan.rotation, row.token, fetched, position)) {
          return fault;
        }
        if (unit.rotates) of_unit.turn = AngleReader<T, N, F>{plan.rotation, position, unit}.turn();
      }
    }
    if (has_slots()) {
      if (const Fault fault = resolve_slot<F>(plan.addressing, row.token, entry, row.slot)) {
        return fault;
      }
    }

    for (;;) {
      const Loaded loaded = next;
      const Row ahead{row.token, row.head + work.share.groups, row.slot};
      const bool has_more = ahead.head < work.share.head_limit;
      if (has_more) next = start_loading(ahead);

      if (!has_slot_scales<F>(stream)) of_row.scale = loaded.scale;
      if (index == work.team.member) reduce(work, row, loaded.bits, of_row);
      if (is_live(row)) {
        finish_unit<T, N, F>(stream, interleaved, row, unit, loaded.bits, of_row, of_unit);
      }
      if (!has_more) return {};
      row = ahead;
    }
  }

  ROPEWALK_FUNCTION void reduce(const Work& work, const Row& row, const Two<Bits<T, N>>& bits,
                                RowFactors<T>& of_row) const {
    const auto for_share = [&](const auto& visit) {
      if constexpr (has(F, kUneven)) {
        if (row.head >= work.stream.heads) return;
        for_share_of_row<T, kWidestPack>(work.stream, row, work.team, N == kWidestPack, visit);
      } else {
        visit(widen<T>(bits));  // In an even row, a thread's share is its own unit.
      }
    };
    reduce_row<T, kWidestPack, F>(work.stream, work.team, for_share, of_row);
  }

  [[nodiscard]] ROPEWALK_FUNCTION Fault gather(const Work& work, Fetched entry) const {
    Row row = work.row;
    const Fault fault = resolve_slot<F>(plan.addressing, row.token, entry, row.slot);
    if (fault || row.slot.page < 0) return fault;
    for (; row.head < work.stream.heads; row.head += work.share.groups) {
      for (auto index = work.team.member; index < units_in(work.stream, N);
           index += work.team.size) {
        gather_unit<T, N, F>(work.stream, row, unit_of<N, F>(work.stream, false, index));
      }
    }
    return {};
  }
};

}  // namespace ropewalk::detail
