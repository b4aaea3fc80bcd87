#include "checks/indices.hpp"

#include <algorithm>
#include <cstdint>

#include "checks/arrays.hpp"
#include "checks/tokens.hpp"
#include "ropewalk/detail/steps/angles.hpp"

namespace ropewalk::detail {
namespace {

// Phases are formed from 32-bit positions.
constexpr std::int64_t kComputedPositions = std::int64_t{1} << 32;
constexpr std::int64_t kMaxPairs = std::int64_t{1} << 29;

Indices<> use_token_indices(Checker& check, Argument first, Argument argument) {
  const Indices<> indices = use_indices(check, argument, 1, "[tokens]");
  check.require_extent(argument, 0, "tokens", tokens_in(first.array), first.name);
  return indices;
}

/// Where each sequence begins, and where the last one ends.
Indices<> use_bounds(Checker& check, Argument bounds, Argument per_sequence) {
  const Indices<> indices = use_indices(check, bounds, 1, "[sequences + 1]");
  const std::int64_t count = per_sequence.array.extent[0];
  if (bounds.array.extent[0] != count + 1) {
    check.refuse(bounds.name, " has ", bounds.array.extent[0], " entries; it needs ", count + 1,
                 ", one more than ", per_sequence.name);
  }
  return indices;
}

Sequences<> use_sequences(Checker& check, Argument first, const Array& cu_seqlens,
                          Argument per_sequence) {
  return {use_bounds(check, {"cu_seqlens", cu_seqlens}, per_sequence), per_sequence.array.extent[0],
          tokens_in(first.array)};
}

void require_angle_type(const Checker& check, Argument angles, Type activations) {
  const Type type = angles.array.type;
  if (type == Type::float32 || is_half(type) || type == activations) return;
  check.refuse(angles.name, " has type ", name_of(type),
               "; it needs float32, float16 or bfloat16, or float64 if the activations have it");
}

/// Each of these three returns the number of pairs.
std::int64_t use_table(Checker& check, Argument first, const AngleSource& angles,
                       Rotation& rotation) {
  const Argument table{"the table", angles.table};
  check.require_rank(table, 2, "[rows, rotary_dim]");
  require_angle_type(check, table, first.array.type);
  const std::int64_t pairs = angles.table.extent[1] / 2;
  if (angles.table.extent[1] % 2 != 0) {
    check.refuse("the table has ", angles.table.extent[1],
                 " columns; it needs an even number: cosines, then sines");
  }
  if (angles.table.extent[0] == 0 && pairs > 0 && tokens_in(first.array) > 0) {
    check.refuse("the table has 0 rows; it needs one for each position");
  }
  check.reads(table);
  rotation.table_type = angles.table.type;
  rotation.position_limit = angles.table.extent[0];
  rotation.cos = strided_view_of<const void, 2>(angles.table);
  rotation.sin = strided_view_of<const void, 2>(slice(angles.table, 1, pairs, pairs));
  if (angles.segment_bounds.is_given()) {
    check.reads({"the stacked table", angles.segment_bounds});
    rotation.segment_bounds = static_cast<const std::int64_t*>(angles.segment_bounds.data);
    rotation.adapter_count = std::max<std::int64_t>(angles.segment_bounds.extent[0] - 1, 0);
  }
  return pairs;
}

std::int64_t use_token_angles(Checker& check, Argument first, const AngleSource& angles,
                              Rotation& rotation) {
  const int rank = is_batch(first.array) && angles.cos.rank != 2 ? 3 : 2;
  const std::int64_t pairs = angles.cos.extent[rank - 1];
  const auto use = [&](Argument argument, StridedView<const void, 2>& view, SequenceGap& gap) {
    check.require_rank(argument, rank,
                       rank == 3 ? "[batch, seq, rotary_dim / 2]" : "[tokens, rotary_dim / 2]");
    require_angle_type(check, argument, first.array.type);
    check.require_type(argument, angles.cos.type, "cos");
    const TokenStrides strides = strides_of_tokens(check, first, argument, 0, rank - 1);
    check.require_extent(argument, rank - 1, "columns", pairs, "cos");
    check.reads(argument);
    view = {argument.array.data, {strides.bytes, byte_stride(argument.array, rank - 1)}};
    gap = strides.gap;
  };
  use({"cos", angles.cos}, rotation.cos, rotation.cos_gap);
  use({"sin", angles.sin}, rotation.sin, rotation.sin_gap);
  rotation.table_type = angles.cos.type;
  rotation.position_limit = tokens_in(first.array);
  return pairs;
}

std::int64_t use_steps(Checker& check, const AngleSource& angles, Rotation& rotation) {
  check.reads({"the phase steps", angles.steps});
  rotation.steps = static_cast<const std::uint64_t*>(angles.steps.data);
  rotation.adapter_count = angles.steps.extent[0];
  rotation.position_limit = kComputedPositions;
  return pairs_in_words(angles.steps.extent[1]);
}

/// What make_table and make_phase_steps give for frequencies that do not rotate.
bool is_without_rope(const AngleSource& angles) {
  const Array& table = angles.table;
  if (table.is_given()) return table.rank == 2 && table.extent[0] > 0 && table.extent[1] == 0;
  return angles.steps.is_given() && angles.steps.extent[1] == kMagnitudeWords;
}

void use_axis_map(const Checker& check, Argument ids, const AxisMap& map, Rotation& rotation) {
  // A list of axes alone cannot say that the last of M-RoPE's three sections is empty.
  const auto& [bits, was_told_axes] = Access::description(map);
  if (was_told_axes || map.axes() > 3 || ids.array.extent[0] != 3) {
    check.require_extent(ids, 0, "axes", map.axes(), "the axis map");
  }
  if (static_cast<std::uint32_t>(map.pairs()) != rotation.pairs) {
    check.refuse("the axis map has ", map.pairs(), " pairs; it needs ", rotation.pairs,
                 ", half the rotary width");
  }
  rotation.axes = map.axes();
  rotation.axis_stride = byte_stride(ids.array, 0);
  std::ranges::copy(bits, rotation.axis_bits);
}

void use_coordinates(Checker& check, Argument ids, const TokenStrides& strides,
                     Rotation& rotation) {
  const Type type = ids.array.type;
  if (!is_activation(type) && type != Type::int32 && type != Type::int64) {
    check.refuse(ids.name, " has type ", name_of(type),
                 "; it needs int32, int64, or a float of 16 bits or more");
  }
  check.reads(ids);
  rotation.grid = {
      {ids.array.data, {strides.bytes, rotation.axis_stride}}, strides.gap, type, rotation.axes};
}

void use_positions(Checker& check, Argument first, const PositionSource& source,
                   Rotation& rotation) {
  rotation.has_positions = true;
  if (source.cu_seqlens.is_given()) {
    const Argument starts{"starts", source.starts};
    rotation.starts = use_indices(check, starts, 1, "[sequences]");
    rotation.ragged = use_sequences(check, first, source.cu_seqlens, starts);
    return;
  }
  const Argument ids{source.is_grid ? "coordinates" : "positions", source.ids};
  const int before = source.axis_map ? 1 : 0;
  // [axes, seq] could be a mistake for [batch, seq], so it is not taken.
  const int count = is_batch(first.array) && (source.axis_map || source.ids.rank != 1) ? 2 : 1;
  constexpr const char* shapes[2][2] = {{"[tokens]", "[batch, seq], or rank 1: [seq]"},
                                        {"[axes, tokens]", "[axes, batch, seq] or [axes, 1, seq]"}};
  check.require_rank(ids, before + count, shapes[before][count - 1]);
  if (source.axis_map) use_axis_map(check, ids, *source.axis_map, rotation);
  const TokenStrides strides = strides_of_tokens(check, first, ids, before, count);
  if (source.is_grid) return use_coordinates(check, ids, strides, rotation);
  if (is_activation(ids.array.type)) {
    check.refuse("positions has type ", name_of(ids.array.type),
                 "; it needs int32 or int64, signed or not, unless it is marked as a grid's");
  }
  rotation.positions = use_indices(check, ids, before + count, "");
  rotation.positions.byte_stride = strides.bytes;
  rotation.positions_gap = strides.gap;
}

void use_adapters(Checker& check, Argument first, const AngleSource& angles, Rotation& rotation) {
  const AdapterSource& adapters = angles.adapters;
  if (!adapters.indices.is_given()) {
    if (rotation.adapter_count <= 1) return;
    check.refuse("the angles have ", rotation.adapter_count,
                 " adapters; they need by_adapter(indices) to say which a token uses");
  }
  if (adapters.are_row_offsets && angles.steps.is_given()) {
    check.refuse("computed angles have no rows; they need by_adapter, not by_row_offset");
  }
  if (!adapters.are_row_offsets && !angles.steps.is_given() && !angles.segment_bounds.is_given()) {
    check.refuse("a plain table has no adapters; it needs by_row_offset, or use a StackedTable");
  }
  rotation.by_row_offset = adapters.are_row_offsets;
  rotation.adapters = use_token_indices(
      check, first, {adapters.are_row_offsets ? "row offsets" : "adapters", adapters.indices});
}

void require_at_most_tokens(const Checker& check, Argument first, Argument entries) {
  if (entries.array.extent[0] <= tokens_in(first.array)) return;
  check.refuse(entries.name, " has ", entries.array.extent[0], " entries; it needs at most ",
               tokens_in(first.array), ", the tokens of ", first.name);
}

/// In a batch, tokens beyond the entries would more likely be a mistake than padding.
void require_one_for_each_token(const Checker& check, Argument first, Argument entries,
                                bool by_block_table) {
  if (by_block_table && first.array.extent[1] > 1) {
    check.refuse(first.name, " has ", first.array.extent[1],
                 " tokens in a sequence; its pages then need cu_seqlens: 0, seq, 2 * seq, ...");
  }
  check.require_extent(entries, 0, "entries", tokens_in(first.array), "batch * seq");
}

}  // namespace

Indices<> use_indices(Checker& check, Argument argument, int rank, const char* shape) {
  check.require_rank(argument, rank, shape);
  const Array& array = argument.array;
  if (!is_index(array.type)) {
    check.refuse(argument.name, " has type ", name_of(array.type),
                 "; it needs int32 or int64, signed or not");
  }
  check.reads(argument);
  return {static_cast<const std::int32_t*>(array.data), byte_stride(array, rank - 1),
          static_cast<std::uint16_t>(size_of(array.type) / 8), is_unsigned_index(array.type)};
}

void plan_rotation(Checker& check, Argument first, const AngleSource& angles,
                   const RopeOptions& options, Rotation& rotation) {
  if (!is_activation(first.array.type)) {
    check.refuse(first.name, " has type ", name_of(first.array.type),
                 "; to be rotated it needs float16, bfloat16, float32 or float64");
  }
  if (options.pairing != Pairing::half_split && options.pairing != Pairing::interleaved) {
    check.refuse("pairing is ", static_cast<int>(options.pairing),
                 "; it needs to be half_split or interleaved");
  }
  if (angles.positions.is_grid && (!angles.steps.is_given() || options.position_scale)) {
    check.refuse("the positions are a grid's; they need computed angles, and no position_scale");
  }
  if (is_without_rope(angles)) {
    if (!options.position_scale) return;
    rotation.position_limit = kComputedPositions;
    return use_positions(check, first, angles.positions, rotation);
  }
  rotation.enabled = true;
  rotation.interleaved = options.pairing == Pairing::interleaved;
  rotation.inverse = options.inverse;

  std::int64_t pairs = 0;
  if (angles.table.is_given()) pairs = use_table(check, first, angles, rotation);
  if (angles.cos.is_given()) pairs = use_token_angles(check, first, angles, rotation);
  if (angles.steps.is_given()) pairs = use_steps(check, angles, rotation);
  if (pairs < 1 || pairs > kMaxPairs) {
    check.refuse("the angles have a rotary width of ", 2 * pairs, "; it needs to be from 2 to ",
                 2 * kMaxPairs);
  }
  rotation.pairs = static_cast<std::uint32_t>(pairs);
  if (angles.cos.is_given()) return;
  use_positions(check, first, angles.positions, rotation);
  use_adapters(check, first, angles, rotation);
}

void require_pages(const Checker& check, const CacheLayout& cache) {
  const Array& keys = cache.keys.array;
  if (!keys.is_given() || (cache.has_values && !cache.values.array.is_given())) {
    check.refuse("the cache is default-constructed; it needs to come from paged_cache");
  }
  if (keys.extent[1] < 1) check.refuse("the cache has a page size of 0; it needs at least 1");
  if (!cache.has_values) return;
  const Argument values{"the value cache", cache.values.array};
  check.require_extent(values, 0, "pages", keys.extent[0], "the key cache");
  check.require_extent(values, 1, "slots in a page", keys.extent[1], "the key cache");
}

void plan_addressing(Checker& check, Argument first, const CacheLayout& cache,
                     const SlotSource& slots, Addressing& addressing) {
  require_pages(check, cache);
  const Array& keys = cache.keys.array;
  addressing.enabled = true;
  addressing.pages = keys.extent[0];
  addressing.page_size = keys.extent[1];

  addressing.by_block_table = slots.block_table.is_given();
  const Argument lengths{slots.indptr.is_given() ? "last_page_len" : "lengths", slots.lengths};
  const Argument entries = addressing.by_block_table ? lengths : Argument{"slots", slots.slots};
  addressing.entries =
      use_indices(check, entries, 1, addressing.by_block_table ? "[sequences]" : "[tokens]");
  addressing.entry_count = entries.array.extent[0];
  if (slots.cu_seqlens.is_given()) {
    addressing.ragged = use_sequences(check, first, slots.cu_seqlens, entries);
  } else if (is_batch(first.array)) {
    require_one_for_each_token(check, first, entries, addressing.by_block_table);
  } else {
    require_at_most_tokens(check, first, entries);
  }
  if (!addressing.by_block_table) return;
  if (slots.indptr.is_given()) {
    addressing.indptr = use_bounds(check, {"indptr", slots.indptr}, lengths);
    addressing.block_table = use_indices(check, {"indices", slots.block_table}, 1, "[pages]");
    addressing.block_table_row_stride = addressing.block_table.byte_stride;
    addressing.longest_sequence = slots.block_table.extent[0] * keys.extent[1];
    return;
  }

  const Argument table{"the block table", slots.block_table};
  addressing.block_table = use_indices(check, table, 2, "[sequences, pages]");
  check.require_extent(table, 0, "sequences", addressing.entry_count, "lengths");
  addressing.block_table_row_stride = byte_stride(slots.block_table, 0);
  addressing.longest_sequence = slots.block_table.extent[1] * keys.extent[1];
}

}  // namespace ropewalk::detail
