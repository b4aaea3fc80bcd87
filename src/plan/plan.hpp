#pragma once

#include <cstdint>
#include <span>

#include "plan/sequence_gap.hpp"
#include "ropewalk/axis_map.hpp"
#include "ropewalk/detail/arguments.hpp"
#include "ropewalk/detail/steps/grouped_head.hpp"
#include "ropewalk/detail/steps/position_scale.hpp"
#include "ropewalk/overlap.hpp"
#include "ropewalk/status.hpp"

// A checked call. Its Views have no element type yet, and one without data turns its step off.
namespace ropewalk::detail {

/// The channels of a head, and those of them that rotate.
struct HeadShape {
  std::uint32_t width = 0;
  std::uint32_t rotary_dim = 0;
  std::uint32_t rotary_offset = 0;
};

struct Norm {
  bool enabled = false;
  bool weight_is_float32 = false;
  bool unit_offset = false;
  bool subtract_mean = false;
  bool across_heads = false;
  bool after_rotation = false;
  StridedView<const void, 2> weight;  ///< [heads, width]
  StridedView<const void, 2> bias;
  double epsilon = 0;

  /// [tokens], of a norm across heads. They are read, unless the call only `writes_sums`.
  StridedView<void, 1> sums{};
  std::int64_t total_width = 0;  ///< The channels that sums which are read stand for.
  bool writes_sums = false;

  /// Whether a token's heads must be added up together.
  [[nodiscard]] bool adds_up_heads() const { return across_heads && total_width == 0; }

  /// An RMS norm of each head before its rotation, with the same weights for all.
  [[nodiscard]] bool is_plain() const {
    return !subtract_mean && !across_heads && !after_rotation && weight.byte_strides[0] == 0 &&
           bias.data == nullptr;
  }
};

/// Which of a tensor's bytes a processor's caches should give up first.
struct EvictFirst {
  bool source = false;
  bool target = false;
  bool cache = false;
};

/// Of a chunk of x-packed pages, as the engines lay them out.
inline constexpr int kChunkBytes = 16;

/// A target that chooses its scales is written as a cache is, in which each sequence is a page.
struct TargetInPages {
  bool enabled = false;
  bool factors_are_float32 = false;
  float multiplier = 1;
  Divisor sequence_length{};
  StridedView<const void, 3> factors{};  ///< [sequences, length, heads]
};

enum Destinations : unsigned { kToTarget = 1, kToCache = 2, kToBoth = 3 };

/// One tensor's way through a call: source -> norm -> rotation -> transform -> target and cache.
/// One without a source is read from its cache.
struct Tensor {
  StridedView<void, 3> source;  ///< [tokens, heads, width]
  StridedView<void, 3> target;
  SequenceGap source_gap;
  SequenceGap target_gap;
  PagedView<void> cache;
  std::uint32_t heads = 0;
  HeadShape head;
  bool target_has_rest = false;  ///< The channels that do not rotate are already in the target.
  Encoding encoding;             ///< Of its cache if it has one, or else of its target.
  Groups<> groups;               ///< With these, `encoding` has only their global scale.
  Norm norm;
  PositionFactor position_factor;
  std::uint32_t hadamard = 0;     ///< Its block. What is read from a cache has had it already.
  TargetInPages target_in_pages;  ///< If so, `cache` is that target.
  EvictFirst evict_first;

  [[nodiscard]] ROPEWALK_FUNCTION bool has_cache() const {
    return cache.first_chunk.data != nullptr;
  }
  [[nodiscard]] ROPEWALK_FUNCTION bool is_encoded() const { return encoding.format != Type::none; }
  [[nodiscard]] bool is_extended() const {
    return groups || position_factor || hadamard != 0 || !norm.is_plain();
  }
  [[nodiscard]] bool has_slots() const { return has_cache() && !target_in_pages.enabled; }

  /// Those that take a unit as it is. Groups are stored in a step of their own.
  [[nodiscard]] ROPEWALK_FUNCTION unsigned destinations() const {
    return (target.data != nullptr ? kToTarget : 0U) | (has_cache() && !groups ? kToCache : 0U);
  }
};

/// Integers of 32 or 64 bits.
template <class Int = std::int64_t>
struct Indices {
  const std::int32_t* data = nullptr;
  Int byte_stride = 0;
  std::uint16_t last_word = 0;  ///< Of a value: 0 or 1.
  bool is_unsigned = false;

  bool operator==(const Indices&) const = default;
};

/// Sequence b owns the tokens from cu_seqlens[b] up to cu_seqlens[b + 1].
template <class Int = std::int64_t>
struct Sequences {
  Indices<Int> cu_seqlens;
  Int count = 0;
  Int tokens = 0;      ///< Of the call.
  Int row_length = 0;  ///< Of a batch that has several rows, or else 0.
  bool rest_is_padding = false;

  bool operator==(const Sequences&) const = default;
};

/// Positions that are signed or fractional.
struct Grid {
  StridedView<const void, 2> coordinates;  ///< [tokens, axes]
  SequenceGap gap;
  Type type = Type::none;
  int axes = 0;

  ROPEWALK_FUNCTION explicit operator bool() const { return axes > 0; }
};

struct Rotation {
  bool enabled = false;
  bool interleaved = false;
  bool inverse = false;
  bool has_positions = false;  ///< A layer without RoPE may have them too.
  bool shifts = false;         ///< The positions are signed distances, and the magnitude is 1.
  std::uint32_t pairs = 0;
  ModelFacts model;

  StridedView<const void, 2> cos;  ///< [rows, pairs]
  StridedView<const void, 2> sin;
  SequenceGap cos_gap;  ///< Only where a row is a token.
  SequenceGap sin_gap;
  Type table_type = Type::float32;
  bool table_is_packable = true;         ///< Set when the pack has been chosen.
  const std::uint64_t* steps = nullptr;  ///< A row for each adapter, in place of cos and sin.

  Indices<> positions;  ///< With neither these nor `ragged`, a token's position is its number.
  SequenceGap positions_gap;
  Grid grid;
  std::int64_t position_limit = INT64_MAX;
  Sequences<> ragged;
  Indices<> starts;

  Indices<> adapters;
  bool by_row_offset = false;
  std::int64_t adapter_count = 0;
  const std::int64_t* segment_bounds = nullptr;

  int axes = 1;
  std::int64_t axis_stride = 0;
  std::uint32_t axis_bits[AxisMap::kMaxPairs / 16] = {};
};

struct Addressing {
  bool enabled = false;
  std::int64_t pages = 0;
  std::int64_t page_size = 1;

  Indices<> entries;  ///< A slot for each token, or with a block table a length for each sequence.
  std::int64_t entry_count = 0;

  bool by_block_table = false;
  Indices<> block_table;  ///< Its first row.
  std::int64_t block_table_row_stride = 0;
  std::int64_t longest_sequence = 0;
  Indices<> indptr;  ///< With it, the table's one row is all the page lists; see SlotSource.
  Sequences<> ragged;
  bool shares_sequences = false;  ///< They are those of the positions, so one search finds both.
};

inline constexpr int kMaxTensors = 4;

struct Plan {
  Rotation rotation;
  Addressing addressing;
  Tensor tensors[kMaxTensors];
  int tensor_count = 0;
  Type type = Type::none;
  bool gathers = false;         ///< Tensors go from their cache to their target.
  bool rewrites_cache = false;  ///< It may change tokens that are cached already.
  Overlap overlap = Overlap::off;
  std::int64_t tokens = 0;
  std::int64_t sequence_length = 0;  ///< Of a batch.
  BadIndices* status = nullptr;
  bool reports = true;  ///< Bad indices. Of a call's launches for the same tokens, one does.
  bool fills_with_nan = false;  ///< On a GPU, the separate outputs of a token that is skipped.
};

inline std::span<Tensor> tensors_of(Plan& plan) {
  return {plan.tensors, plan.tensors + plan.tensor_count};
}

inline std::span<const Tensor> tensors_of(const Plan& plan) {
  return {plan.tensors, plan.tensors + plan.tensor_count};
}

inline bool reads_cache(const Plan& plan) { return plan.gathers || plan.rotation.shifts; }

/// A tensor that changes in place keeps its values.
inline std::uint32_t heads_to_fill_with_nan(const Plan& plan, const Tensor& tensor) {
  const bool is_separate =
      tensor.target_in_pages.enabled ||
      (tensor.target.data != nullptr && tensor.target.data != tensor.source.data);
  return plan.fills_with_nan && is_separate ? tensor.heads : 0;
}

inline double channels_of_a_token(const Plan& plan) {
  double channels = 0;
  for (const Tensor& tensor : tensors_of(plan)) {
    channels += static_cast<double>(tensor.heads) * tensor.head.width;
  }
  return channels;
}

/// A bad index, and the range it should have been in.
struct Fault {
  IndexKind kind = IndexKind::none;
  std::int64_t value = 0;
  std::int64_t lowest = 0;
  std::int64_t highest = 0;

  ROPEWALK_FUNCTION explicit operator bool() const { return kind != IndexKind::none; }
};

}  // namespace ropewalk::detail
