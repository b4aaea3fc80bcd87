#pragma once

#include <cstdint>

#include "blocks/indices.hpp"
#include "plan/features.hpp"

// From a token to its place in the cache, in two steps like position.hpp.
namespace ropewalk::detail {

struct Slot {
  std::int64_t page = -1;  ///< Negative for padding.
  std::int64_t offset = 0;
};

template <Features F>
ROPEWALK_FUNCTION bool is_ragged(const Addressing& addressing) {
  return has(F, kRagged) && addressing.ragged.cu_seqlens.data != nullptr;
}

/// A token's slot, or at decode its sequence's length.
template <Features F>
ROPEWALK_FUNCTION Fetched fetch_entry(const Addressing& addressing, std::int64_t token) {
  if (is_ragged<F>(addressing) || token >= addressing.entry_count) return {-1, -1};
  return fetch<F>(addressing.entries, token);
}

template <Features F>
ROPEWALK_FUNCTION Slot paginate(const Addressing& addressing, std::int64_t index) {
  if (has(F, kFar) && (index | addressing.page_size) >> 31 != 0) {
    return {index / addressing.page_size, index % addressing.page_size};
  }
  const auto [page, offset] = addressing.near_page_size.divide(static_cast<std::uint32_t>(index));
  return {page, offset};
}

template <Features F>
ROPEWALK_FUNCTION Fault look_up_page(const Addressing& addressing, std::int64_t token,
                                     std::int64_t length, Slot& slot) {
  Sequence sequence{token < addressing.entry_count ? token : -1, token, token + 1};
  if (is_ragged<F>(addressing)) {
    if (const Fault fault = find_sequence(addressing.ragged, token, sequence)) return fault;
    if (sequence.number >= 0) length = index_at(addressing.entries, sequence.number);
  }
  if (sequence.number < 0) return {};
  const std::int64_t new_tokens = sequence.end - sequence.begin;
  if (length < new_tokens || length > addressing.longest_sequence) {
    return {IndexKind::length, length, new_tokens, addressing.longest_sequence};
  }
  const Slot logical = paginate<F>(addressing, length - (sequence.end - token));
  Indices row = addressing.block_table;
  row.data = step<F>(row.data, sequence.number, addressing.block_table_row_stride);
  slot = {value_of(row, fetch<F>(row, logical.page)), logical.offset};
  if (slot.page >= addressing.pages) return {IndexKind::page, slot.page, 0, addressing.pages - 1};
  return {};
}

template <Features F>
ROPEWALK_FUNCTION Fault resolve_slot(const Addressing& addressing, std::int64_t token,
                                     Fetched fetched, Slot& slot) {
  const std::int64_t entry = value_of(addressing.entries, fetched);
  if (takes<F, kBlockTable, kSlotMapping>(addressing.by_block_table)) {
    return look_up_page<F>(addressing, token, entry, slot);
  }
  if (entry >= addressing.slots) return {IndexKind::slot, entry, 0, addressing.slots - 1};
  if (entry >= 0) slot = paginate<F>(addressing, entry);
  return {};
}

/// Both steps at once.
template <Features F = kAnyWrite>
ROPEWALK_FUNCTION Fault find_slot(const Addressing& addressing, std::int64_t token, Slot& slot) {
  if (!uses<F, kCache>(addressing.enabled)) return {};
  return resolve_slot<F>(addressing, token, fetch_entry<F>(addressing, token), slot);
}

}  // namespace ropewalk::detail
