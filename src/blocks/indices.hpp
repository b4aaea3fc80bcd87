#pragma once

#include <cstdint>

#include "plan/features.hpp"
#include "primitives/memory.hpp"

namespace ropewalk::detail {

/// start + index * stride. A GPU does this in one instruction if both factors have 32 bits.
template <Features F, class Byte>
ROPEWALK_FUNCTION Byte* step(Byte* start, std::int64_t index, std::int64_t stride) {
  if constexpr (has(F, kFar)) return start + index * stride;
  return step_near(start, static_cast<std::uint32_t>(index), static_cast<std::uint32_t>(stride));
}

/// An index as it was loaded. Widening it would make a GPU thread wait for the load, so that is
/// left until the value is needed.
struct Fetched {
  std::int32_t first_word;
  std::int32_t last_word;
};

template <Features F>
ROPEWALK_FUNCTION Fetched fetch(const Indices& indices, std::int64_t i,
                                std::int64_t byte_offset = 0) {
  const char* address = step<F>(indices.data + byte_offset, i, indices.stride);
  return {load_shared<std::int32_t>(address),
          load_shared<std::int32_t>(address + indices.last_word)};
}

ROPEWALK_FUNCTION std::int64_t value_of(const Indices& indices, Fetched fetched) {
  return indices.last_word == 0 ? fetched.first_word : bit_cast<std::int64_t>(fetched);
}

ROPEWALK_FUNCTION std::int64_t index_at(const Indices& indices, std::int64_t i) {
  return value_of(indices, fetch<kFar>(indices, i));
}

/// 0 <= value < limit.
ROPEWALK_FUNCTION bool is_below(std::int64_t value, std::int64_t limit) {
  return static_cast<std::uint64_t>(value) < static_cast<std::uint64_t>(limit);
}

/// A token's sequence, which owns the tokens from `begin` up to `end`.
struct Sequence {
  std::int64_t number;
  std::int64_t begin;
  std::int64_t end;
};

/// Leaves `number` at -1 for a token after the last sequence. Whatever cu_seqlens holds, the search
/// stays inside it and ends on a sequence around the token, or on a fault.
ROPEWALK_FUNCTION Fault find_sequence(const Sequences& sequences, std::int64_t token,
                                      Sequence& found) {
  std::int64_t after = sequences.count;
  found = {0, index_at(sequences.cu_seqlens, 0), index_at(sequences.cu_seqlens, after)};
  if (found.end < 0) return {IndexKind::length, found.end, 0, INT64_MAX};
  if (token >= found.end) {
    found.number = -1;
    return {};
  }
  while (after - found.number > 1) {
    const std::int64_t middle = (found.number + after) / 2;
    const std::int64_t boundary = index_at(sequences.cu_seqlens, middle);
    if (boundary <= token) {
      found = {middle, boundary, found.end};
    } else {
      after = middle;
      found.end = boundary;
    }
  }
  if (!is_below(found.begin, token + 1)) return {IndexKind::length, found.begin, 0, token};
  return {};
}

}  // namespace ropewalk::detail
