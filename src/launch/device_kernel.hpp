#pragma once

#include <cstdint>

#include "blocks/fault.hpp"
#include "blocks/pipeline.hpp"
#include "launch/device_arguments.hpp"

namespace ropewalk::detail {

/// A GPU's way through a plan: a thread takes one unit of `Depth` heads.
template <class T, int N, Features F, int Depth>
struct DeviceKernel {
  DeviceArguments<F> arguments;

  /// Does a work item. One item of each token is told of its bad index, if it has one.
  template <class Report>
  ROPEWALK_FUNCTION void run(std::uint32_t item, const Report& report) const {
    const auto [outer, inner] = arguments.inner.divide(item);
    const bool tokens_fastest = N == 1 && arguments.tokens_fastest;
    const std::int64_t token = arguments.first_token + (tokens_fastest ? inner : outer);
    const std::uint32_t part = tokens_fastest ? outer : inner;
    if (__builtin_expect(!run_part(token, part) && part == 0, 0)) {
      // Looking again spares every good token the registers and instructions of a Fault.
      const auto& [rotation, addressing] = arguments.lookups.get();
      report(token, find_fault<F>(rotation, addressing, token));
    }
  }

 private:
  static constexpr int kWidestPack = 16 / sizeof(T);
  static constexpr bool kHasTeams = has(F, kNorm | kSlotScales);
  static_assert(kHasTeams || !has(F, kByWarp), "only a copy with teams looks for idle threads");

  /// Such a copy indexes nothing by the position, so its angles need not wait for the check.
  static constexpr bool kTurnsUnchecked =
      has(F, kComputed) && !has(F, kTables | kAdapters | kRagged | kTokenAngles);

  struct Place {
    int stream;
    std::uint32_t group;
    std::uint32_t lane;
  };

  struct Work {
    const Rotation& rotation;
    const Addressing& addressing;
    const Stream& stream;
    Team team;
    FetchedPosition<F> position;
    Fetched entry;
  };

  ROPEWALK_FUNCTION static bool rotates(const Rotation& rotation) {
    return uses<F, kPairings>(rotation.enabled);
  }

  [[nodiscard]] ROPEWALK_FUNCTION int stream_at(std::uint32_t offset) const {
    int which = 0;
    ROPEWALK_UNROLL
    for (int i = 1; i < DeviceArguments<F>::kParts; ++i) {
      const bool has_begun = offset >= arguments.later_begins[i - 1];
      if (has(F, kByWarp) ? agreed(has_begun) : has_begun) which = i;
    }
    return which;
  }

  [[nodiscard]] ROPEWALK_FUNCTION Place place_of(std::uint32_t part) const {
    const auto share_of = [&](int which) { return arguments.parts[which].get().share; };
    if constexpr (has(F, kAbreast)) {
      const auto [group, offset] = share_of(0).lanes.divide(part);
      const int which = stream_at(offset);
      return {which, group, offset - share_of(which).begin};
    } else {
      const int which = stream_at(part);
      const Share share = share_of(which);
      const auto [group, lane] = share.lanes.divide(part - share.begin);
      return {which, group, lane};
    }
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool run_part(std::int64_t token, std::uint32_t part) const {
    const auto& [rotation, addressing] = arguments.lookups.get();
    // The longest chains of dependent loads start first.
    const auto position =
        rotates(rotation) ? fetch_position<F>(rotation, token) : FetchedPosition<F>{};
    const Fetched entry = has(F, kCache) ? fetch_entry<F>(addressing, token) : Fetched{};

    const auto [which, group, lane] = place_of(part);
    const auto& [stream, share] = arguments.parts[which].get();
    const Work work{rotation, addressing, stream, {lane, share.lanes.value()}, position, entry};

    std::uint32_t done = 0;
    do {
      // Threads that only fill up a warp stay, since a reduction needs all of it.
      const std::uint32_t head = done + group;
      const bool is_idle =
          (kHasTeams && group >= share.groups) || (has(F, kFar) && head >= work.stream.heads);
      auto batch = batch_of<Depth>(token, is_idle ? 0 : head, share.groups, work.stream.heads);
      if (is_idle) batch.live = 0;
      if (!run_batch(work, batch)) return false;
      done += share.groups * Depth;
    } while (has(F, kFar) && done < work.stream.heads);
    return true;
  }

  ROPEWALK_FUNCTION bool run_batch(const Work& work, Batch<Depth>& batch) const {
    if constexpr (has(F, kGather)) {
      return gather(work, batch);
    } else {
      auto factors = load_factors<T, F>(work.stream, batch);
      std::uint32_t index = work.team.member;
      do {
        if (!write(work, batch, index, factors)) return false;
        index += work.team.size;
      } while (has(F, kUneven) && index < units_in(work.stream, N));
      return true;
    }
  }

  /// A thread waits least if it loads all it needs at once. But one that takes several heads
  /// through many steps is short of registers, and those it keeps free let more threads run.
  template <class Get>
  ROPEWALK_FUNCTION static auto at_the_best_time(bool is_needed, const Get& get) {
    if constexpr (Depth > 1 && (kHasTeams || !is_lean(F))) {
      return get;
    } else {
      decltype(get()) value;
      if (is_needed) value = get();
      return [value] { return value; };
    }
  }

  ROPEWALK_FUNCTION bool write(const Work& work, Batch<Depth>& batch, std::uint32_t index,
                               RowFactors<T, Depth>& factors) const {
    const Stream& stream = work.stream;
    const bool interleaved = is_interleaved<F>(work.rotation);
    const bool has_unit = !(kHasTeams && has(F, kUneven)) || index < units_in(stream, N);
    const Unit unit = unit_of<N, F>(stream, interleaved, has_unit ? index : 0);
    const auto held = load_units<T, N, F>(stream, batch, unit);
    const auto get_weights = at_the_best_time(is_normalised<F>(stream), [&] {
      if constexpr (has(F, kNorm))
        return load_weights<T, N, F>(stream.norm, unit);
      else
        return 0;
    });

    // A bad token goes on with row 0 and stores nothing. Were it to leave here, the compiler would
    // move the loads above to after this test, which waits for the position.
    Position<F> position = as_fetched(work.rotation, work.position);
    bool is_good = true;
    const auto check_position = [&] {
      if (rotates(work.rotation)) is_good = !resolve_position(work.rotation, batch.token, position);
      if (!is_good) position = {};
    };
    if (!kTurnsUnchecked) check_position();
    const auto get_angles = at_the_best_time(unit.rotates, [&] {
      if constexpr (has(F, kPairings))
        return AngleReader<T, N, F>{work.rotation, position, unit}.fetch();
      else
        return 0;
    });
    if (kTurnsUnchecked) check_position();
    if (uses<F, kCache>(work.addressing.enabled)) {
      is_good &= !resolve_slot<F>(work.addressing, batch.token, work.entry, batch.slot);
    }
    if (!is_good) batch.live = 0;

    const auto for_share = [&](int i, const auto& visit) {
      if constexpr (has(F, kUneven)) {
        for_share_of_row<T, kWidestPack, false>(stream, batch.row(i), work.team, N == kWidestPack,
                                                visit);
      } else {
        visit(widen<T>(held.at[i]));  // In an even row, a thread's share is its own unit.
      }
    };
    if (index == work.team.member)
      reduce_rows<T, kWidestPack, F>(stream, work.team, for_share, factors);
    if (has_unit)
      finish_units<T, N, F>(stream, interleaved, batch, unit, held, factors, get_weights,
                            get_angles);
    return is_good;
  }

  ROPEWALK_FUNCTION bool gather(const Work& work, Batch<Depth>& batch) const {
    if (resolve_slot<F>(work.addressing, batch.token, work.entry, batch.slot)) return false;
    if (batch.slot.page < 0) return true;
    for (auto index = work.team.member; index < units_in(work.stream, N); index += work.team.size) {
      const Unit unit = unit_of<N, F>(work.stream, false, index);
      repeat<Depth>([&](int i) {
        if (i < batch.live) gather_unit<T, N, F>(work.stream, batch.row(i), unit);
      });
    }
    return true;
  }
};

}  // namespace ropewalk::detail
