#pragma once

#include <cstdint>

#include "plan/divisor.hpp"
#include "ropewalk/axis_map.hpp"
#include "ropewalk/detail/arguments.hpp"
#include "ropewalk/status.hpp"

// A checked call, as kernels read it. Strides are in bytes. A null pointer turns a step off.
namespace ropewalk::detail {

/// [tokens, heads, width] in ordinary memory.
struct Rows {
  char* data = nullptr;
  std::int64_t token_stride = 0;
  std::int64_t head_stride = 0;
  std::int64_t channel_stride = 0;
  bool is_streamed = false;  ///< A CPU stores whole lines here without reading them first.
};

/// The keys or values of a cache. Channel d is at (d / x) * chunk_stride + (d % x) *
/// channel_stride.
struct CacheRows {
  char* data = nullptr;
  std::int64_t page_stride = 0;
  std::int64_t offset_stride = 0;
  std::int64_t head_stride = 0;
  std::int64_t chunk_stride = 0;
  std::int64_t channel_stride = 0;
  Divisor x;
  bool is_streamed = false;
};

/// How a stream's one fp8 side is stored: its cache if it has one, or else its target.
struct Encoding {
  Type fp8 = Type::none;
  bool scale_per_slot = false;  ///< The write chooses the scale and stores it in the cache entry.
  char* scale = nullptr;
  std::int64_t scale_head_stride = 0;
};

struct Norm {
  bool enabled = false;
  bool weight_is_float32 = false;
  bool unit_offset = false;
  const char* weight = nullptr;
  std::int64_t weight_stride = 0;
  double epsilon = 0;
  double inverse_width = 0;
  float float_epsilon = 0;  ///< A GPU is slow to narrow a double.
  float float_inverse_width = 0;
};

/// One tensor's way through a call: source -> norm -> rotation -> target and cache.
struct Stream {
  Rows source;
  Rows target;
  std::uint32_t heads = 0;
  std::uint32_t width = 0;
  std::uint32_t rotary_offset = 0;
  std::uint32_t rotary_dim = 0;  ///< 0 if the stream does not rotate.
  bool target_has_rest = false;  ///< The channels that do not rotate are already in the target.
  CacheRows cache;
  Encoding encoding;
  Norm norm;
};

/// int32 or int64 values.
struct Indices {
  const char* data = nullptr;
  std::int64_t stride = 0;
  std::uint32_t last_word = 0;  ///< Where a value's last four bytes start: 0 or 4.
};

/// Sequence b owns the tokens from cu_seqlens[b] up to cu_seqlens[b + 1].
struct Sequences {
  Indices cu_seqlens;
  std::int64_t count = 0;
};

/// Cosines or sines: [rows, pairs].
struct AngleRows {
  const char* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t pair_stride = 0;
};

struct Rotation {
  Indices positions;  ///< With neither these nor `ragged`, a token's position is its number.
  std::int64_t position_limit = 0;
  AngleRows cos;
  AngleRows sin;

  const std::uint64_t* steps = nullptr;  ///< A row for each set, in place of cos and sin.

  bool enabled = false;
  bool interleaved = false;
  bool inverse = false;
  bool table_is_float32 = true;  ///< Otherwise it has the activation type.
  bool table_is_packable = true;
  bool by_row_offset = false;
  std::uint32_t pairs = 0;

  Indices adapters;
  std::int64_t adapter_count = 0;
  const std::int64_t* segment_bounds = nullptr;

  Sequences ragged;
  Indices starts;

  int axes = 1;
  std::int64_t axis_stride = 0;
  std::uint32_t axis_bits[AxisMap::kMaxPairs / 16] = {};
};

struct Addressing {
  Indices entries;  ///< A slot for each token, or with a block table a length for each sequence.
  std::int64_t entry_count = 0;
  std::int64_t pages = 0;
  std::int64_t slots = 0;
  std::int64_t page_size = 0;
  Divisor near_page_size;  ///< Valid if page_size has 31 bits.

  Indices block_table;  ///< Strided by column.
  std::int64_t block_table_row_stride = 0;
  std::int64_t longest_sequence = 0;
  Sequences ragged;

  bool enabled = false;
  bool by_block_table = false;
};

inline constexpr int kMaxStreams = 4;

struct Plan {
  Rotation rotation;
  Addressing addressing;
  Stream streams[kMaxStreams];
  int stream_count = 0;
  Type type = Type::none;
  bool gathers = false;  ///< Streams run from their cache to their target.
  std::int64_t tokens = 0;
  BadIndices* status = nullptr;
};

inline double channels_of_a_token(const Plan& plan) {
  double channels = 0;
  for (int i = 0; i < plan.stream_count; ++i) {
    channels += static_cast<double>(plan.streams[i].heads) * plan.streams[i].width;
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
