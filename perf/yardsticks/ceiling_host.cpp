#include "yardsticks/ceiling_host.hpp"

#include <atomic>
#include <cstring>

#ifdef __x86_64__
#include <emmintrin.h>
// Wider vectors keep more cache lines in flight.
#define ROPEWALK_PERF_CLONES __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define ROPEWALK_PERF_CLONES
#endif

namespace ropewalk::perf {
namespace {

template <int Bytes>
__attribute__((always_inline)) inline void copy_pieces(char* to, const char* from,
                                                       std::int64_t bytes, std::int64_t& done) {
  using Piece __attribute__((vector_size(Bytes))) = char;
  for (; done + Bytes <= bytes; done += Bytes) {
    Piece piece;
    std::memcpy(&piece, from + done, Bytes);
    // Or the compiler would drop a copy onto itself.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    std::memcpy(to + done, &piece, Bytes);
  }
}

__attribute__((always_inline)) inline void copy(char* to, const char* from, std::int64_t bytes) {
  std::int64_t done = 0;
  copy_pieces<64>(to, from, bytes, done);
  if (done == bytes) return;
  copy_pieces<16>(to, from, bytes, done);
  copy_pieces<1>(to, from, bytes, done);
}

/// The address need not be valid.
template <int Locality>
__attribute__((always_inline)) inline void prefetch(std::uintptr_t start, std::int64_t bytes) {
  for (std::int64_t line = 0; line < bytes; line += 64) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(start + line), 0, Locality);
  }
}

/// Finds the size of the move's chunks, since a copy of a known size is one instruction.
template <int Bytes = 16>
__attribute__((always_inline)) inline void scatter(char* to, const char* from, const Move& move) {
  if constexpr (Bytes > 1) {
    if (move.target_chunk_bytes < Bytes) return scatter<Bytes / 2>(to, from, move);
  }
  const std::int64_t step = Bytes * move.shrinks_by;
  for (std::int64_t i = 0; i * step < move.bytes; ++i)
    std::memcpy(to + i * move.target_chunk_stride, from + i * step, Bytes);
}

inline bool copy_past_cache([[maybe_unused]] char* to, [[maybe_unused]] const char* from,
                            [[maybe_unused]] std::int64_t bytes) {
#ifdef __x86_64__
  if ((reinterpret_cast<std::intptr_t>(to) | bytes) % 64 != 0) return false;
  for (std::int64_t i = 0; i < bytes; i += 16) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + i),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i)));
  }
  return true;
#else
  return false;
#endif
}

}  // namespace

ROPEWALK_PERF_CLONES void move_token(const Moves& moves, std::int64_t token, HostWay way) {
  for (const Move& listed : moves.list) {
    const Move move = listed;  // A local copy stays in registers.
    const std::int64_t offset = move.target_offsets != nullptr ? move.target_offsets[token]
                                                               : token * move.target_token_stride;
    for (std::int64_t head = 0; head < move.heads; ++head) {
      char* row = move.source + token * move.token_stride + head * move.head_stride;
      const std::uintptr_t next = reinterpret_cast<std::uintptr_t>(row) + move.token_stride;
      if (way.prefetch == Prefetch::to_level_1) prefetch<3>(next, move.bytes);
      if (way.prefetch == Prefetch::to_level_2) prefetch<2>(next, move.bytes);
      if (move.writes_back) copy(row, row, move.bytes);
      if (move.target == nullptr) continue;
      char* to = move.target + offset + head * move.target_head_stride;
      if (move.target_chunk_bytes != 0) {
        scatter(to, row, move);
      } else if (move.shrinks_by > 1) {
        for (std::int64_t i = 0; i < move.bytes; i += 16) to[i / move.shrinks_by] = row[i];
      } else if (!way.bypasses_cache || !copy_past_cache(to, row, move.bytes)) {
        copy(to, row, move.bytes);
      }
    }
  }
}

}  // namespace ropewalk::perf
