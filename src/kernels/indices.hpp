#pragma once

#include <cstdint>

#include "plan/plan.hpp"

// Reading indices without knowing their type at compile time.
namespace ropewalk::detail {

template <class Int>
ROPEWALK_FUNCTION Indices<Int> narrowed(const Indices<>& indices) {
  return {indices.data, static_cast<Int>(indices.byte_stride), indices.last_word,
          indices.is_unsigned};
}

template <class Int>
ROPEWALK_FUNCTION Sequences<Int> narrowed(const Sequences<>& sequences) {
  return {narrowed<Int>(sequences.cu_seqlens), static_cast<Int>(sequences.count),
          static_cast<Int>(sequences.tokens), static_cast<Int>(sequences.row_length),
          sequences.rest_is_padding};
}

/// Another row of indices that have two axes.
template <class Int>
ROPEWALK_FUNCTION Indices<Int> row_of(Indices<Int> first_row, Int row, Int row_stride) {
  first_row.data =
      StridedView<const std::int32_t, 1, Int>{first_row.data, {row_stride}}.from(row).data;
  return first_row;
}

/// An index as it was loaded: one of 32 bits stands twice. Widening it would make a GPU thread wait
/// for the load, so that is left until the value is needed.
struct FetchedIndex {
  std::int32_t first_word;
  std::int32_t last_word;
};

template <class Int>
ROPEWALK_FUNCTION FetchedIndex fetch(const Indices<Int>& indices, Int i) {
  const std::int32_t* words = row_of(indices, i, indices.byte_stride).data;
  return {arch::load_read_only<std::int32_t>(words),
          arch::load_read_only<std::int32_t>(words + indices.last_word)};
}

/// An unsigned index is never negative, so one of 2^63 or more is lowered to just below that.
template <class Int>
ROPEWALK_FUNCTION std::int64_t value_of(const Indices<Int>& indices, FetchedIndex fetched) {
  const bool is_wide = indices.last_word != 0;
  const std::uint32_t upper = fetched.last_word >> (is_wide ? 0 : 31);
  const std::uint32_t most = indices.is_unsigned ? (is_wide ? INT32_MAX : 0) : UINT32_MAX;
  return bit_cast<std::int64_t>(
      FetchedIndex{fetched.first_word, static_cast<std::int32_t>(upper < most ? upper : most)});
}

template <class Int>
ROPEWALK_FUNCTION std::int64_t index_at(const Indices<Int>& indices, Int i) {
  return value_of(indices, fetch(indices, i));
}

/// 0 <= value < limit.
ROPEWALK_FUNCTION bool is_below(std::int64_t value, std::int64_t limit) {
  return static_cast<std::uint64_t>(value) < static_cast<std::uint64_t>(limit);
}

/// Without a branch, which a GPU thread would wait for.
ROPEWALK_FUNCTION Fault fault_if(bool is_bad, Fault fault) {
  fault.kind = is_bad ? fault.kind : IndexKind::none;
  return fault;
}

/// A token's sequence, which owns the tokens from `begin` up to `end`.
template <class Int>
struct Sequence {
  bool exists;  ///< False for padding after the last sequence.
  Int number;
  std::int64_t begin;
  std::int64_t end;
};

/// A search reads too few entries to notice that they fall somewhere, so the tokens share out a
/// check of every sequence.
template <class Int>
ROPEWALK_FUNCTION Fault find_negative_length(const Sequences<Int>& sequences, Int token) {
  ROPEWALK_NO_UNROLL
  for (Int number = token; number < sequences.count; number += sequences.tokens) {
    const std::int64_t begin = index_at(sequences.cu_seqlens, number);
    const std::int64_t end = index_at<Int>(sequences.cu_seqlens, number + 1);
    if (end < begin) return {IndexKind::length, end < 0 ? end : end - begin, 0, INT64_MAX};
  }
  return {};
}

/// A row of a batch may pack several sequences, but not if there is one for each row, or padding:
/// such cu_seqlens look just like those of the rows' real lengths.
template <class Int>
ROPEWALK_FUNCTION Fault find_misplaced(const Sequences<Int>& sequences, Int token,
                                       const Sequence<Int>& sequence) {
  const std::int64_t length = sequences.row_length;
  const bool has_own_row =
      sequences.rest_is_padding || sequences.count * length == sequences.tokens;
  const std::int64_t row = has_own_row ? sequence.number : token / sequences.row_length;
  if (has_own_row ? sequence.begin != row * length : sequence.begin < row * length)
    return {IndexKind::cu_seqlens, sequence.begin};
  return fault_if(sequence.end > (row + 1) * length, {IndexKind::cu_seqlens, sequence.end});
}

/// Whatever cu_seqlens holds, the search stays inside it and ends on a sequence around the token,
/// or on a fault.
template <class Int>
ROPEWALK_FUNCTION Fault find_sequence(const Sequences<Int>& sequences, std::int64_t token,
                                      Sequence<Int>& found) {
  Int after = sequences.count;
  found = {true, 0, index_at<Int>(sequences.cu_seqlens, 0), index_at(sequences.cu_seqlens, after)};
  if (const Fault fault = find_negative_length(sequences, static_cast<Int>(token))) return fault;
  if (found.end < 0) return {IndexKind::length, found.end, 0, INT64_MAX};
  if (found.begin != 0) return {IndexKind::cu_seqlens, found.begin};
  if (found.end > std::int64_t{sequences.tokens}) return {IndexKind::cu_seqlens, found.end};
  found.exists = token < found.end;
  if (!found.exists) return fault_if(!sequences.rest_is_padding, {IndexKind::uncovered, found.end});
  while (after - found.number > 1) {
    const Int middle = (found.number + after) / 2;
    const std::int64_t boundary = index_at(sequences.cu_seqlens, middle);
    if (boundary <= token) {
      found.number = middle;
      found.begin = boundary;
    } else {
      after = middle;
      found.end = boundary;
    }
  }
  if (!is_below(found.begin, token + 1)) return {IndexKind::length, found.begin, 0, token};
  if (sequences.row_length == 0) return {};
  return find_misplaced(sequences, static_cast<Int>(token), found);
}

}  // namespace ropewalk::detail
