#pragma once

#include <cstdint>
#include <vector>

namespace ropewalk::perf {

/// Rows that a job reads, and writes back or elsewhere. Sizes and strides are in bytes.
struct Move {
  char* source = nullptr;
  std::int64_t token_stride = 0;
  std::int64_t head_stride = 0;
  std::int64_t heads = 0;
  std::int64_t bytes = 0;
  bool writes_back = false;

  char* target = nullptr;
  const std::int64_t* target_offsets = nullptr;  ///< For each token, in place of a stride.
  std::int64_t target_token_stride = 0;
  std::int64_t target_head_stride = 0;
  std::int64_t target_chunk_bytes = 0;  ///< A power of two, if a row lies in pieces.
  std::int64_t target_chunk_stride = 0;
  int shrinks_by = 1;  ///< For fp8.
};

/// The memory traffic of one call.
struct Moves {
  std::int64_t tokens = 0;
  std::vector<Move> list;
};

}  // namespace ropewalk::perf
