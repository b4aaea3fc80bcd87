#include "checks/rotation.hpp"

#include <algorithm>
#include <cstdint>

#include "checks/arrays.hpp"
#include "checks/indices.hpp"
#include "checks/tokens.hpp"
#include "ropewalk/detail/steps/angles.hpp"

namespace ropewalk::detail {
namespace {

constexpr std::int64_t kMaxPairs = std::int64_t{1} << 29;

Indices<> use_token_indices(Checker& check, Argument first, Argument argument) {
  const Indices<> indices = use_indices(check, argument, 1, "[tokens]");
  check.require_extent(argument, 0, "tokens", tokens_in(first.array), first.name);
  return indices;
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
  rotation.position_limit = angles.model.position_limit;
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
    rotation.ragged =
        use_sequences(check, first, source.cu_seqlens, starts, source.rest_is_padding);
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
  if (angles.segment_bounds.is_given()) {
    check.reads({"the adapters' bounds", angles.segment_bounds});
    rotation.segment_bounds = static_cast<const std::int64_t*>(angles.segment_bounds.data);
    rotation.adapter_count = std::max<std::int64_t>(angles.segment_bounds.extent[0] - 1, 0);
  }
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

Pairing pairing_of(const Checker& check, const ModelFacts& model, const RopeOptions& options) {
  const Pairing pairing = options.pairing.value_or(model.pairing);
  if (pairing != Pairing::half_split && pairing != Pairing::interleaved) {
    check.refuse("pairing is ", static_cast<int>(pairing),
                 "; it needs to be half_split or interleaved");
  }
  if (model.has_pairing && pairing != model.pairing) {
    check.refuse("pairing is ", name_of(pairing), ", but these angles' model has ",
                 name_of(model.pairing), "; leave it out, or for weights that were permuted ",
                 "give it when you read the config");
  }
  return pairing;
}

}  // namespace

void plan_rotation(Checker& check, Argument first, const AngleSource& angles,
                   const RopeOptions& options, Rotation& rotation) {
  if (!is_activation(first.array.type)) {
    check.refuse(first.name, " has type ", name_of(first.array.type),
                 "; to be rotated it needs float16, bfloat16, float32 or float64");
  }
  const Pairing pairing = pairing_of(check, angles.model, options);
  if (angles.positions.is_grid && (!angles.steps.is_given() || options.position_scale)) {
    check.refuse("the positions are a grid's; they need computed angles, and no position_scale");
  }
  if (is_without_rope(angles)) {
    if (!options.position_scale) return;
    rotation.position_limit = kComputedPositions;
    return use_positions(check, first, angles.positions, rotation);
  }
  rotation.enabled = true;
  rotation.model = angles.model;
  if (angles.model.is_axial && !angles.positions.axis_map) {
    check.refuse("these angles' model turns by a position on each axis of a grid; ",
                 "it needs positions of [axes, tokens], with its axis map");
  }
  rotation.interleaved = pairing == Pairing::interleaved;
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

}  // namespace ropewalk::detail
