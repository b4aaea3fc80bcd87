#pragma once

#include <cstdint>

#include "kernels/gpu/arguments.hpp"
#include "kernels/gpu/tile_order.hpp"

namespace ropewalk::detail {

/// The mapping for contiguous tokens: LayoutLeft, and x-packed or transposed pages in a prefill.
/// A team's threads are ordered as the source lies. What goes to a destination that lies the other
/// way passes through scratch memory first, so both sides are moved in whole sectors.
template <class V>
class TileKernel {
  using T = typename V::Element;
  using Int = typename V::Int;
  using Slot = typename V::Slot;
  using Steps = TensorSteps<V>;
  static constexpr int N = V::kPack;

 public:
  struct Scratch {
    alignas(16) Bits<T, N> packs[2][kTileThreads];
    Real<T> partials[2 * kTileThreads];
    Slot slots[kTileThreads];
    bool is_live[kTileThreads];
  };

  TileKernel(const Plan& plan, const Tiling* tilings, std::int64_t first_token,
             std::uint32_t tokens)
      : arguments_(plan, tilings), first_token_(static_cast<Int>(first_token)), tokens_(tokens) {}

  template <class Member, class Report>
  ROPEWALK_FUNCTION void run(const Member& member, Scratch& scratch, const Report& report) const {
    int tensor = 0;
    auto team = static_cast<std::uint32_t>(member.league_rank());
    while (team >= arguments_.parts[tensor].division.teams) {
      team -= arguments_.parts[tensor++].division.teams;
    }
    const auto& [steps, tiling] = arguments_.parts[tensor];
    const Tile tile = tile_of(team, tiling);
    const Place own = place_of(member, tile, steps, tiling.source_along_tokens);

    typename LookupsFor<V>::Found found;
    const bool is_good = !arguments_.lookups.find(own.token, found);
    const bool is_live = own.has_token && is_good && !(V::kGathers && found.slot.is_padding());
    if (tiling.crosswise != 0 && own.column == 0) {
      scratch.slots[own.row] = found.slot;
      scratch.is_live[own.row] = is_live;
    }
    const bool works = is_live && own.has_unit;
    [[maybe_unused]] Turn<T, N> turn;
    if constexpr (V::kRotates) {
      const auto& angles = arguments_.angles;
      if (works && own.unit.rotates) turn = angles.turn(angles.fetch(found.position, own.unit));
    }

    for (std::uint32_t head = tile.first_head; head < tile.end_head; ++head) {
      const Row<Int> row{own.token, head, found.slot};
      typename V::Packs packs{};
      float scale = 1;
      if (works) {
        packs = steps.load(row, own.unit);
        scale = steps.load_scale(row);
      }
      if constexpr (V::kGathers) packs = steps.decode(packs, scale);
      if constexpr (V::kNormalises && N > 1) {
        if (steps.is_normalised()) packs = normalise(member, scratch, steps, tile, own, packs);
      }
      if constexpr (V::kRotates) {
        if (works && own.unit.rotates)
          packs = rotate<T, N>(packs, turn, arguments_.angles.interleaved);
      }
      if (works) steps.store(row, own.unit, packs, scale, kToBoth & ~tiling.crosswise);
      if (tiling.crosswise != 0) store_crosswise(member, scratch, tensor, tile, own, head, packs);
    }

    if (ROPEWALK_RARELY(!is_good) && own.has_token && own.column == 0 &&
        (tensor | tile.first_head | tile.first_unit) == 0) {
      report(arguments_.status, own.token, arguments_.lookups.fault_of(own.token));
    }
  }

 private:
  /// Its rows are tokens and its columns are units.
  struct Tile {
    std::uint32_t row_bits;
    std::uint32_t column_bits;
    std::uint32_t first_token;
    std::uint32_t first_unit;
    std::uint32_t first_head;
    std::uint32_t end_head;
  };

  /// A thread's cell of the tile. Beyond the tensor's edge it has token 0 or unit 0 of the tile.
  struct Place {
    std::uint32_t row;
    std::uint32_t column;
    std::uint32_t cell;  ///< In scratch memory, where neither order of threads meets in a bank.
    bool has_token;
    bool has_unit;
    Int token;
    Unit unit;
  };

  static constexpr std::uint32_t kThreadBits = 8;
  static_assert(kTileThreads == 1U << kThreadBits);

  ROPEWALK_FUNCTION static Tile tile_of(std::uint32_t team, const Tiling& tiling) {
    const auto [rest, part_of_head] = tiling.tiles_in_a_head.divide(team);
    const auto [slower, faster] = tiling.faster.divide(rest);
    const std::uint32_t row_bits = kThreadBits - tiling.unit_bits;
    const std::uint32_t first_head =
        (tiling.source_along_tokens ? slower : faster) * tiling.heads_in_a_group;
    const std::uint32_t end_head = first_head + tiling.heads_in_a_group;
    return {row_bits,
            tiling.unit_bits,
            (tiling.source_along_tokens ? faster : slower) << row_bits,
            part_of_head << tiling.unit_bits,
            first_head,
            end_head < tiling.heads ? end_head : tiling.heads};
  }

  template <class Member>
  ROPEWALK_FUNCTION Place place_of(const Member& member, const Tile& tile, const Steps& steps,
                                   bool along_tokens) const {
    const auto rank = static_cast<std::uint32_t>(member.team_rank());
    const std::uint32_t last_column = (1U << tile.column_bits) - 1;
    const std::uint32_t row =
        along_tokens ? rank & ((1U << tile.row_bits) - 1) : rank >> tile.column_bits;
    const std::uint32_t column = along_tokens ? rank >> tile.row_bits : rank & last_column;
    const bool has_token = tile.first_token + row < tokens_;
    const bool has_unit = tile.first_unit + column < steps.units().count();
    return {
        row,
        column,
        row << tile.column_bits | ((row ^ column) & last_column),
        has_token,
        has_unit,
        first_token_ + tile.first_token + (has_token ? row : 0),
        steps.units().at(tile.first_unit + (has_unit ? column : 0), arguments_.angles.interleaved)};
  }

  template <class Member>
  ROPEWALK_FUNCTION static typename V::Packs normalise(const Member& member, Scratch& scratch,
                                                       const Steps& steps, const Tile& tile,
                                                       const Place& own,
                                                       const typename V::Packs& packs) {
    const auto sum_of = [&](std::uint32_t pack) -> Real<T>& {
      return scratch.partials[pack << tile.row_bits | own.row];
    };
    const auto weights = steps.load_weights(own.unit);
    const auto squares = Steps::squares_of(packs);
    member.team_barrier();
    if (own.has_unit) {
      sum_of(own.unit.first / N) = squares.first;
      sum_of(own.unit.second / N) = squares.second;
    }
    member.team_barrier();
    const Real<T> sum = pairwise_sum<2 * kMostUnitsInATile>(
        0, steps.units().width() / N, [&](std::uint32_t pack) { return sum_of(pack); });
    return Steps::normalised(packs, steps.norm_factor(sum), steps.gains(weights));
  }

  template <class Member>
  ROPEWALK_FUNCTION void store_crosswise(const Member& member, Scratch& scratch, int tensor,
                                         const Tile& tile, const Place& own, std::uint32_t head,
                                         const typename V::Packs& packs) const {
    const auto& [steps, tiling] = arguments_.parts[tensor];
    member.team_barrier();
    scratch.packs[0][own.cell] = packs.first;
    scratch.packs[1][own.cell] = packs.second;
    member.team_barrier();
    const Place other = place_of(member, tile, steps, !tiling.source_along_tokens);
    if (!other.has_unit || !scratch.is_live[other.row]) return;
    const Row<Int> row{other.token, head, scratch.slots[other.row]};
    steps.store(row, other.unit, {scratch.packs[0][other.cell], scratch.packs[1][other.cell]},
                V::kGathers ? 1 : steps.load_scale(row), tiling.crosswise);
  }

  Arguments<V, Tiling> arguments_;
  Int first_token_;
  std::uint32_t tokens_;
};

}  // namespace ropewalk::detail
