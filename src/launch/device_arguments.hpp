#pragma once

#include <cstdint>
#include <type_traits>

#include "launch/device_split.hpp"
#include "launch/packed.hpp"

// A GPU fetches a kernel's arguments line by line, each a wait of its own, and for a few tokens
// that is much of the time. So a lean copy is sent only the fields that it reads.
namespace ropewalk::detail {

/// One stream, and the threads that serve it.
struct Part {
  Stream stream;
  Share share;
};

/// What all the streams of a token look up.
struct Lookups {
  Rotation rotation;
  Addressing addressing;
};

/// Each of these shows `visit` the fields that a lean copy with the features F reads.
template <Features F>
struct Fields {
  template <class Visit>
  ROPEWALK_FUNCTION static constexpr void of(Indices& indices, Visit& visit) {
    visit(indices.data, indices.last_word);
    visit.near(indices.stride);
  }

  template <class Visit>
  ROPEWALK_FUNCTION static constexpr void of(Rotation& rotation, Visit& visit) {
    if (!has(F, kPairings)) return;
    if (has(F, kIds)) {
      of(rotation.positions, visit);
      visit(rotation.position_limit);
    }
    if (has(F, kTables)) {
      visit(rotation.cos.data, rotation.sin.data);
      visit.near(rotation.cos.row_stride, rotation.sin.row_stride);
    }
    if (has(F, kComputed)) visit(rotation.steps, rotation.pairs);
    if (has(F, kAdapters)) {
      of(rotation.adapters, visit);
      visit(rotation.adapter_count, rotation.segment_bounds, rotation.by_row_offset);
    }
    if (has(F, kHalfSplit) && has(F, kInterleaved)) visit(rotation.interleaved);
    if (has(F, kInverse)) visit(rotation.inverse);
    if (has(F, kNativeTable) && has(F, kFloatTable)) visit(rotation.table_is_float32);
  }

  template <class Visit>
  ROPEWALK_FUNCTION static constexpr void of(Addressing& addressing, Visit& visit) {
    if (!has(F, kCache)) return;
    of(addressing.entries, visit);
    visit.near(addressing.entry_count, addressing.slots);
    visit(addressing.near_page_size);
    if (has(F, kBlockTable)) {
      visit(addressing.by_block_table);
      of(addressing.block_table, visit);
      visit.near(addressing.block_table_row_stride, addressing.pages, addressing.longest_sequence);
    }
  }

  template <class Visit>
  ROPEWALK_FUNCTION static constexpr void of(Lookups& lookups, Visit& visit) {
    of(lookups.addressing, visit);
    of(lookups.rotation, visit);
  }

  template <class Visit>
  ROPEWALK_FUNCTION static constexpr void of(Part& part, Visit& visit) {
    // A new member of Stream stops the build here, so that it cannot be forgotten.
    auto& [source, target, heads, width, rotary_offset, rotary_dim, target_has_rest, cache,
           encoding, norm] = part.stream;
    visit(source.data, target.data);
    if (has(F, kCache)) visit(cache.data);
    if (has(F, kFp8)) visit(encoding.scale);
    if (has(F, kNorm)) visit(norm.weight, norm.float_epsilon, norm.float_inverse_width);
    visit.near(source.token_stride, source.head_stride, target.token_stride, target.head_stride);
    visit(part.share, width, heads);
    if (has(F, kCache)) visit.near(cache.page_stride, cache.offset_stride, cache.head_stride);
    if (has(F, kScatter)) {
      visit(cache.x);
      visit.near(cache.chunk_stride, cache.channel_stride);
    }
    if (has(F, kFp8)) visit.near(encoding.scale_head_stride);
    if (has(F, kUnrotated)) visit.flag(rotary_dim);
    if (has(F, kFp8)) visit(encoding.fp8);
    if (has(F, kSlotScales)) visit(encoding.scale_per_slot);
    if (has(F, kNorm)) visit(norm.enabled, norm.unit_offset);
    if (has(F, kFloatGains)) visit(norm.weight_is_float32);
  }
};

/// In the order that a thread needs them. For plain RoPE they fill one line of 256 bytes, with
/// what CUDA puts before them and Kokkos after.
template <Features F>
struct DeviceArguments {
  static constexpr int kParts = most_streams(F);

  template <class Value, Features Unless = 0>
  using Sent = std::conditional_t<is_lean(F) && !has(F, kFar | kRagged | Unless),
                                  Packed<Value, Fields<F>>, Whole<Value>>;

  DeviceArguments(const Plan& plan, const Split& split)
      : tokens_fastest(split.tokens_fastest), status(plan.status) {
    lookups.set({plan.rotation, plan.addressing});
    for (int i = 0; i < kParts; ++i) {
      const bool exists = i < plan.stream_count;
      if (exists) parts[i].set({plan.streams[i], split.shares[i]});
      if (i > 0) later_begins[i - 1] = exists ? split.shares[i].begin : UINT32_MAX;
    }
  }

  // From a work item to its token and stream. Tokens vary slowest, then streams, heads and units.
  std::conditional_t<has(F, kFar), std::int64_t, std::uint32_t> first_token = 0;
  Divisor inner;  ///< The length of the faster index: parts of a token, or tokens.
  std::uint32_t later_begins[kParts - 1];
  bool tokens_fastest;

  Sent<Lookups, kPerPair> lookups;  // The axis map is indexed, which registers cannot be.
  Sent<Part> parts[kParts];
  BadIndices* status;
};

}  // namespace ropewalk::detail
