#include "checks/indices.hpp"

#include <cstdint>

#include "checks/arrays.hpp"
#include "checks/tokens.hpp"

namespace ropewalk::detail {
namespace {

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

/// Without cu_seqlens, each token has an entry: its slot, or its sequence's length.
void require_entries(const Checker& check, Argument first, Argument entries,
                     const SlotSource& slots) {
  const bool by_block_table = slots.block_table.is_given();
  if (is_batch(first.array) && by_block_table && first.array.extent[1] > 1) {
    check.refuse(first.name, " has ", first.array.extent[1],
                 " tokens in a sequence; its pages then need cu_seqlens: 0, seq, 2 * seq, ...");
  }
  const std::int64_t count = entries.array.extent[0];
  const std::int64_t tokens = tokens_in(first.array);
  if (count == tokens || (count < tokens && slots.rest_is_padding)) return;
  if (is_batch(first.array)) check.require_extent(entries, 0, "entries", tokens, "batch * seq");
  if (count > tokens) {
    check.refuse(entries.name, " has ", count, " entries; it needs at most ", tokens,
                 ", the tokens of ", first.name);
  }
  check.refuse(entries.name, " has ", count, " entries for the ", tokens, " tokens of ", first.name,
               ", so the rest would not be cached; ",
               by_block_table ? "a prefill needs cu_seqlens, and " : "",
               "if the rest is padding, say so with padded()");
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

Sequences<> use_sequences(Checker& check, Argument first, const Array& cu_seqlens,
                          Argument per_sequence, bool rest_is_padding) {
  const bool has_rows = is_batch(first.array) && first.array.extent[0] > 1;
  return {use_bounds(check, {"cu_seqlens", cu_seqlens}, per_sequence), per_sequence.array.extent[0],
          tokens_in(first.array), has_rows ? first.array.extent[1] : 0, rest_is_padding};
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
    addressing.ragged =
        use_sequences(check, first, slots.cu_seqlens, entries, slots.rest_is_padding);
  } else {
    require_entries(check, first, entries, slots);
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
