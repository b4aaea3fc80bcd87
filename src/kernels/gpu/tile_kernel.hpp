#pragma once

#include <cstdint>

#include "kernels/gpu/arguments.hpp"
#include "kernels/gpu/tile_scratch.hpp"
#include "kernels/reductions.hpp"

namespace ropewalk::detail {

/// The mapping for contiguous tokens: LayoutLeft, and transposed pages in a prefill.
/// A thread takes one unit through its steps. A side whose elements run along the tokens passes
/// through scratch memory, so that it too is moved in whole sectors.
template <class V>
class TileKernel {
  using T = typename V::Element;
  using Int = typename V::Int;
  using Slot = typename V::Slot;
  using Packs = typename V::Packs;
  using Steps = TensorSteps<V>;
  static constexpr int N = V::kPack;

 public:
  struct Scratch {
    ScratchTile<T, N> input;
    ScratchTile<T, N> output;
    Slot slots[kTileThreads];
    bool is_live[kTileThreads];
    bool has_whole_token_packs;
  };

  TileKernel(const Plan& plan, const Tiling* tilings, std::int64_t first_token,
             std::uint32_t tokens)
      : first_token_(static_cast<Int>(first_token)), tokens_(tokens), arguments_(plan, tilings) {}

  template <class Member, class Report>
  ROPEWALK_FUNCTION void run(const Member& member, Scratch& scratch, const Report& report) const {
    const Tile tile = tile_of(member);
    const Steps& steps = arguments_.parts[tile.tensor].steps;
    const Tiling& tiling = arguments_.parts[tile.tensor].division;
    const bool transposes = tiling.input_is_transposed || tiling.transposed_outputs != 0;
    const Place own = place_of(tile, along_channels(tile));
    const auto reader_with = [&](bool token_packs) {
      return tiling.input_is_transposed
                 ? place_of(tile,
                            along_tokens(tile, token_packs && tiling.input_allows_token_packs))
                 : own;
    };

    arguments_.wait_if_overlapped();
    const auto indices = arguments_.lookups.fetch(own.token);
    Place reader = reader_with(tile.first_token + (1U << tile.row_bits) <= tokens_);
    Packs next{};
    if constexpr (!V::kGathers) next = read(steps, reader, tile.first_head, scratch);

    typename LookupsFor<V>::Found found;
    const bool is_good = !arguments_.lookups.resolve(own.token, indices, found);
    const bool is_live = own.has_token && is_good && !(V::kGathers && found.slot.is_padding());
    [[maybe_unused]] Turn<T, N> turn;
    if constexpr (V::kRotates) {
      const auto& angles = arguments_.angles;
      if (is_live && own.unit.rotates) turn = angles.turn(angles.fetch(found.position, own.unit));
    }
    const bool needs_runs =
        V::kGathers ? tiling.input_is_transposed : (tiling.transposed_outputs & kToCache) != 0;
    const bool has_whole_token_packs =
        share_tokens(member, own.cell, found.slot, is_live, needs_runs, scratch);
    if constexpr (V::kGathers) {
      reader = reader_with(has_whole_token_packs);
      next = read(steps, reader, tile.first_head, scratch);
    }
    const Writer direct = writer_at(steps, own, tiling.direct_outputs, scratch);
    const Writer transposed = writer_at(
        steps,
        place_of(tile,
                 along_tokens(tile, has_whole_token_packs && tiling.outputs_allow_token_packs)),
        tiling.transposed_outputs, scratch);

    const TileLayout input{tile.column_bits, tiling.input_allows_token_packs};
    const TileLayout output{tile.column_bits, tiling.outputs_allow_token_packs};

    ROPEWALK_NO_UNROLL
    for (std::uint32_t head = tile.first_head; head < tile.end_head; ++head) {
      Packs packs = next;
      if (tiling.input_is_transposed) scratch.input.put(reader.cell, input, packs);
      if (head + 1 < tile.end_head) next = read(steps, reader, head + 1, scratch);
      if (transposes) member.team_barrier();
      if (tiling.input_is_transposed) packs = scratch.input.take(own.cell, input);

      take_steps(
          steps,
          {steps.is_normalised(), is_live && own.unit.rotates, arguments_.angles.interleaved},
          packs,
          [&](const auto& /*norm*/, auto& values)
              ROPEWALK_INLINED { values = normalise(member, steps, tile, own, values); },
          [&] { return turn; });

      if (direct.to != 0) write(steps, direct, head, packs);
      if (tiling.transposed_outputs != 0) scratch.output.put(own.cell, output, packs);
      if (transposes) member.team_barrier();
      if (transposed.to != 0)
        write(steps, transposed, head, scratch.output.take(transposed.place.cell, output));
    }

    if (ROPEWALK_RARELY(!is_good) && own.has_token && own.cell.column == 0 &&
        (tile.tensor | tile.first_head | tile.first_unit) == 0) {
      arguments_.skip(own.token, arguments_.lookups.fault_of(own.token), report);
    }
  }

 private:
  struct Tile {
    std::uint32_t thread;
    int tensor;
    std::uint32_t row_bits;
    std::uint32_t column_bits;
    std::uint32_t first_token;
    std::uint32_t first_unit;
    std::uint32_t first_head;
    std::uint32_t end_head;
  };

  /// Where a cell lies in the tensor. Beyond the tensor's edge it has the tile's first token or
  /// unit.
  struct Place {
    Cell cell;
    bool has_token;
    bool has_unit;
    Int token;
    Unit unit;
  };

  struct Writer {
    Place place;
    Slot slot;
    unsigned to;  ///< Destinations.
  };

  template <class Member>
  [[nodiscard]] ROPEWALK_FUNCTION Tile tile_of(const Member& member) const {
    int tensor = 0;
    auto team = static_cast<std::uint32_t>(member.league_rank());
    while (team >= arguments_.parts[tensor].division.teams) {
      team -= arguments_.parts[tensor++].division.teams;
    }
    const Tiling& tiling = arguments_.parts[tensor].division;
    const auto [rest, part_of_head] = tiling.tiles_in_a_head.divide(team);
    const auto [slower, faster] = tiling.faster.divide(rest);
    const std::uint32_t row_bits = kTileThreadBits - tiling.column_bits;
    const std::uint32_t first_head =
        (tiling.input_is_transposed ? slower : faster) * tiling.heads_in_a_group;
    const std::uint32_t end_head = first_head + tiling.heads_in_a_group;
    return {.thread = static_cast<std::uint32_t>(member.team_rank()),
            .tensor = tensor,
            .row_bits = row_bits,
            .column_bits = tiling.column_bits,
            .first_token = (tiling.input_is_transposed ? faster : slower) << row_bits,
            .first_unit = part_of_head << tiling.column_bits,
            .first_head = first_head,
            .end_head = end_head < tiling.heads ? end_head : tiling.heads};
  }

  ROPEWALK_FUNCTION static Cell along_channels(const Tile& tile) {
    return {tile.thread >> tile.column_bits, tile.thread & ((1U << tile.column_bits) - 1)};
  }

  ROPEWALK_FUNCTION static Cell along_tokens(const Tile& tile, bool has_token_packs) {
    const std::uint32_t first = has_token_packs ? tile.thread * N : tile.thread;
    return {first & ((1U << tile.row_bits) - 1), tile.thread >> tile.row_bits, has_token_packs,
            has_token_packs ? (first >> tile.row_bits) % N : 0};
  }

  [[nodiscard]] ROPEWALK_FUNCTION Place place_of(const Tile& tile, const Cell& cell) const {
    const auto units = arguments_.parts[tile.tensor].steps.units();
    const bool has_token = tile.first_token + cell.row < tokens_;
    const bool has_unit = tile.first_unit + cell.column < units.count();
    Unit unit =
        units.at(tile.first_unit + (has_unit ? cell.column : 0), arguments_.angles.interleaved);
    unit.first = arch::kept(unit.first + cell.channel);
    unit.second = arch::kept(unit.second + cell.channel);
    return {cell, has_token, has_unit,
            arch::kept(first_token_ + tile.first_token + (has_token ? cell.row : 0)), unit};
  }

  /// Tells the team each token's slot. Returns whether every token pack is live, and with
  /// `needs_runs` also has aligned, neighbouring slots.
  template <class Member>
  ROPEWALK_FUNCTION static bool share_tokens(const Member& member, const Cell& own,
                                             const Slot& slot, bool is_live, bool needs_runs,
                                             Scratch& scratch) {
    if (own.column == 0) {
      scratch.slots[own.row] = slot;
      scratch.is_live[own.row] = is_live;
    }
    if (member.team_rank() == 0) scratch.has_whole_token_packs = true;
    member.team_barrier();
    const Slot& first = scratch.slots[own.row / N * N];
    const bool is_in_run = slot.page == first.page && first.offset % N == 0 &&
                           slot.offset == first.offset + own.row % N;
    if (!is_live || (needs_runs && !is_in_run)) scratch.has_whole_token_packs = false;
    member.team_barrier();
    return scratch.has_whole_token_packs;
  }

  ROPEWALK_FUNCTION static Packs read(const Steps& steps, const Place& place, std::uint32_t head,
                                      const Scratch& scratch) {
    if constexpr (V::kGathers) {
      if (!scratch.is_live[place.cell.row]) return Packs{};
      const Row<Int> row{place.token, head, scratch.slots[place.cell.row]};
      return steps.decode(steps.load(row, place.unit, place.cell.has_token_packs),
                          steps.load_scale(row));
    } else {
      return steps.load({place.token, head, {}}, place.unit, place.cell.has_token_packs);
    }
  }

  ROPEWALK_FUNCTION static Writer writer_at(const Steps& steps, const Place& place, unsigned wanted,
                                            const Scratch& scratch) {
    const Slot slot = scratch.slots[place.cell.row];
    const bool stores = place.has_unit && scratch.is_live[place.cell.row];
    return {place, slot, arch::kept(stores ? wanted & steps.destinations(slot, place.unit) : 0)};
  }

  ROPEWALK_FUNCTION static void write(const Steps& steps, const Writer& writer, std::uint32_t head,
                                      const Packs& packs) {
    const Row<Int> row{writer.place.token, head, writer.slot};
    steps.store(row, writer.to, writer.place.unit, packs, V::kGathers ? 1 : steps.load_scale(row),
                writer.place.cell.has_token_packs);
  }

  template <class Member>
  ROPEWALK_FUNCTION static Packs normalise(const Member& member, const Steps& steps,
                                           const Tile& tile, const Place& own, const Packs& packs) {
    const auto weights = steps.norm().load_weights(own.unit);
    const Elements<Two<Real<T>>, 1> squares{NormStep<V>::squares_of(packs)};
    const auto sums = sum_over_packs(member, 1U << tile.column_bits, steps.units(), squares);
    return normalised<T, N>(packs, steps.norm().factor(sums.at[0]), steps.norm().gains(weights));
  }

  Int first_token_;
  std::uint32_t tokens_;
  Arguments<V, Tiling> arguments_;
};

}  // namespace ropewalk::detail
