#include "workloads/token_indices.hpp"

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

namespace ropewalk::perf {
namespace {

using Ids = TokenIndices::Ids;
using Random = std::mt19937_64;

constexpr std::int64_t kDecodeColumns = 8;
constexpr std::int64_t kLongestPast = 256;

std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

std::int64_t below(Random& random, std::int64_t limit) {
  return static_cast<std::int64_t>(random() % limit);
}

Ids draw_below(Random& random, std::int64_t limit, std::int64_t count) {
  Ids values(count);
  for (std::int64_t& value : values) value = below(random, limit);
  return values;
}

Ids shuffled(Random& random, std::int64_t count) {
  Ids values(count);
  std::iota(values.begin(), values.end(), 0);
  std::shuffle(values.begin(), values.end(), random);
  return values;
}

std::int64_t ragged_sequences(const Case& c) {
  if (c.batched) return c.batch;
  return std::min(c.tokens(), std::max<std::int64_t>(4, c.tokens() / 512));
}

std::int64_t lockstep_columns(const Case& c) {
  return std::max(divide_up(c.seq_len, c.page_size), kDecodeColumns);
}

/// Fills in the members of a TokenIndices, one topic at a time.
struct Drawing {
  TokenIndices& ids;
  const Case& c;
  std::int64_t sets;
  Random random;
  std::int64_t tokens = c.tokens();
  std::int64_t rows = sets * tokens;
  std::int64_t pages = page_count(c, sets);

  void add_adapters() {
    ids.adapters = draw_below(random, c.adapters, tokens);
    ids.sorted_tokens.resize(tokens);
    std::iota(ids.sorted_tokens.begin(), ids.sorted_tokens.end(), 0);
    std::sort(ids.sorted_tokens.begin(), ids.sorted_tokens.end(), [&](auto a, auto b) {
      return std::pair(ids.adapters[a], a) < std::pair(ids.adapters[b], b);
    });
    ids.starts = {0};
    for (std::int64_t j = 0; j < c.adapters; ++j)
      ids.starts.push_back(ids.starts[j] + std::count(ids.adapters.begin(), ids.adapters.end(), j));
    for (std::int64_t row = 0; row < rows; ++row)
      ids.sorted_positions.push_back(
          ids.positions[row - row % tokens + ids.sorted_tokens[row % tokens]]);
  }

  /// Each sequence ends at a random place in its even share, so none is empty or very long.
  void add_ragged_sequences() {
    ids.sequences = ragged_sequences(c);
    const std::int64_t share = tokens / ids.sequences;
    for (std::int64_t set = 0; set < sets; ++set) {
      ids.cu_seqlens.push_back(0);
      for (std::int64_t b = 1; b <= ids.sequences; ++b) {
        const std::int64_t begin = ids.cu_seqlens.back();
        const std::int64_t end = b * tokens / ids.sequences -
                                 (b == ids.sequences || c.batched ? 0 : below(random, share));
        const std::int64_t past = below(random, kLongestPast);
        ids.cu_seqlens.push_back(static_cast<int>(end));
        ids.pasts.push_back(static_cast<int>(past));
        if (c.slots == SlotKind::prefill)
          ids.lengths.push_back(static_cast<int>(past + end - begin));
        const auto first = ids.positions.begin() + set * tokens;
        if (c.has_ragged_positions()) std::iota(first + begin, first + end, past);
      }
    }
  }

  void scatter() {
    ids.slots = shuffled(random, pages * c.page_size);
    ids.slots.resize(rows);
  }

  void fill_pages_in_order() {
    const Ids order = shuffled(random, pages);
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::int64_t token = row % tokens;
      const std::int64_t page = order[row / tokens * (pages / sets) + token / c.page_size];
      ids.slots.push_back(page * c.page_size + token % c.page_size);
    }
  }

  /// Chooses the slots first, and then a table and lengths that lead to them.
  void decode() {
    scatter();
    ids.columns = kDecodeColumns;
    for (const std::int64_t slot : ids.slots) {
      const std::int64_t last = below(random, ids.columns);
      for (std::int64_t column = 0; column < ids.columns; ++column)
        ids.block_table.push_back(
            static_cast<int>(column == last ? slot / c.page_size : below(random, pages)));
      ids.lengths.push_back(static_cast<int>(last * c.page_size + slot % c.page_size + 1));
    }
  }

  void decode_in_lockstep() {
    ids.columns = lockstep_columns(c);
    const std::int64_t last = c.seq_len - 1;
    const Ids order = shuffled(random, pages);
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < ids.columns; ++column)
        ids.block_table.push_back(static_cast<int>(order[(row + column * c.batch) % pages]));
      const std::int64_t page = ids.block_table[row * ids.columns + last / c.page_size];
      ids.slots.push_back(page * c.page_size + last % c.page_size);
    }
    ids.lengths.assign(rows, static_cast<int>(c.seq_len));
  }

  /// No call visits the pages of the past, so page 0 stands for them all.
  void prefill() {
    ids.columns = divide_up(*std::max_element(ids.lengths.begin(), ids.lengths.end()), c.page_size);
    ids.block_table.resize(ids.lengths.size() * ids.columns);
    const Ids order = shuffled(random, pages);
    auto next_page = order.begin();
    for (std::size_t b = 0; b < ids.lengths.size(); ++b) {
      for (std::int64_t place = ids.pasts[b]; place < ids.lengths[b]; ++place) {
        int& page = ids.block_table[b * ids.columns + place / c.page_size];
        if (place == ids.pasts[b] || place % c.page_size == 0)
          page = static_cast<int>(*next_page++);
        ids.slots.push_back(page * c.page_size + place % c.page_size);
      }
    }
  }

  void make_page_lists() {
    const std::int64_t sequences = std::ssize(ids.lengths) / sets;
    for (std::int64_t set = 0; set < sets; ++set) {
      int* lists = &ids.block_table[set * sequences * ids.columns];
      int end = 0;
      ids.indptr.push_back(end);
      for (std::int64_t b = 0; b < sequences; ++b) {
        int& length = ids.lengths[set * sequences + b];
        const std::int64_t used = divide_up(length, c.page_size);
        for (std::int64_t i = 0; i < used; ++i) lists[end++] = lists[b * ids.columns + i];
        ids.indptr.push_back(end);
        length -= static_cast<int>((used - 1) * c.page_size);
      }
    }
  }
};

}  // namespace

TokenIndices::TokenIndices(const Case& shape, std::int64_t sets, std::uint64_t seed) {
  Drawing drawing{*this, shape, sets, Random(seed)};
  const auto axes = std::max<std::int64_t>(3, std::ssize(shape.sections));
  positions = draw_below(drawing.random, kPositions, axes * drawing.rows);
  if (shape.positions == PositionKind::in_order) {
    for (std::size_t i = 0; i < positions.size(); ++i)
      positions[i] = static_cast<std::int64_t>(i) % drawing.tokens % kPositions;
  }
  if (shape.has_grid() || shape.operation == Operation::shift_keys) {
    for (std::int64_t& position : positions) position -= kPositions / 2;
  }
  if (shape.has_ragged_positions() || shape.slots == SlotKind::prefill)
    drawing.add_ragged_sequences();
  if (shape.adapters > 0) drawing.add_adapters();
  if (!shape.has_cache()) return;
  switch (shape.slots) {
    case SlotKind::scattered: drawing.scatter(); break;
    case SlotKind::in_order: drawing.fill_pages_in_order(); break;
    case SlotKind::decode: drawing.decode(); break;
    case SlotKind::lockstep_decode: drawing.decode_in_lockstep(); break;
    case SlotKind::prefill: drawing.prefill(); break;
  }
  if (shape.page_lists) drawing.make_page_lists();
}

std::int64_t page_count(const Case& shape, std::int64_t sets) {
  if (!shape.has_cache()) return 0;
  if (shape.slots == SlotKind::in_order) return sets * divide_up(shape.tokens(), shape.page_size);
  // A token writes to one page of its sequence, so sets can share the others.
  if (shape.slots == SlotKind::lockstep_decode)
    return shape.batch * std::max(sets, lockstep_columns(shape));
  // A sequence may use only part of its first page and of its last.
  if (shape.slots == SlotKind::prefill)
    return sets * (shape.tokens() / shape.page_size + 2 * ragged_sequences(shape));
  return divide_up(sets * shape.tokens(), shape.page_size);
}

}  // namespace ropewalk::perf
