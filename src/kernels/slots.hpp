#pragma once

#include <cstdint>

#include "kernels/indices.hpp"

// From a token to its place in the cache, in the two steps of positions.hpp.
namespace ropewalk::detail {

template <class Int>
class SlotMapping {
 public:
  using Fetched = FetchedIndex;
  using Resolved = BasicSlot<Int>;

  explicit SlotMapping(const Addressing& addressing)
      : entries_(narrowed<Int>(addressing.entries)),
        entry_count_(static_cast<Int>(addressing.entry_count)),
        slots_(static_cast<Int>(addressing.pages * addressing.page_size)),
        page_size_(addressing.page_size) {}

  [[nodiscard]] ROPEWALK_FUNCTION Fetched fetch(Int token) const {
    if (token >= entry_count_) return {};
    return detail::fetch(entries_, token);
  }

  template <class Position>
  ROPEWALK_FUNCTION Fault resolve(Int token, Fetched fetched, const Position& /*position*/,
                                  Resolved& slot) const {
    const std::int64_t number = token < entry_count_ ? value_of(entries_, fetched) : -1;
    const std::int64_t slots = slots_;
    slot = page_size_.slot_of(is_below(number, slots) ? number : 0);
    if (!is_below(number, slots)) slot.page = -1;
    return fault_if(number >= slots, {IndexKind::slot, number, 0, slots - 1});
  }

 protected:
  Indices<Int> entries_;
  Int entry_count_;
  Int slots_;
  PageSize<Int> page_size_;
};

/// Also block tables and page lists, whose entries are lengths.
template <class Int>
class AnySlots : SlotMapping<Int> {
 public:
  using Fetched = FetchedIndex;
  using Resolved = BasicSlot<Int>;

  explicit AnySlots(const Addressing& addressing)
      : SlotMapping<Int>(addressing),
        table_(narrowed<Int>(addressing.block_table)),
        indptr_(narrowed<Int>(addressing.indptr)),
        ragged_(narrowed<Int>(addressing.ragged)),
        row_stride_(static_cast<Int>(addressing.block_table_row_stride)),
        pages_(static_cast<Int>(addressing.pages)),
        longest_sequence_(static_cast<Int>(addressing.longest_sequence)),
        by_block_table_(addressing.by_block_table),
        shares_sequences_(addressing.shares_sequences),
        is_ragged_or_listed_(ragged_.cu_seqlens.data != nullptr || indptr_.data != nullptr) {}

  using SlotMapping<Int>::fetch;

  template <class Position>
  ROPEWALK_FUNCTION Fault resolve(Int token, Fetched fetched, const Position& position,
                                  Resolved& slot) const {
    if (!by_block_table_) return SlotMapping<Int>::resolve(token, fetched, position, slot);
    // At decode a token is a sequence.
    Sequence<Int> sequence{token < this->entry_count_, token, token, std::int64_t{token} + 1};
    PageList list;
    // One test for both, since a short call pays for each jump over code.
    if (ROPEWALK_RARELY(is_ragged_or_listed_)) {
      if (ragged_.cu_seqlens.data != nullptr) {
        if (const Fault fault = find_ragged(token, position, sequence)) return fault;
        if (sequence.exists) fetched = detail::fetch(this->entries_, sequence.number);
      }
      if (indptr_.data != nullptr && sequence.exists) {
        const std::int64_t last_page_len = value_of(this->entries_, fetched);
        if (const Fault fault = find_page_list(sequence, last_page_len, list)) return fault;
      }
    }
    if (!sequence.exists) return {};
    const std::int64_t length = list.before_last_page + value_of(this->entries_, fetched);
    const Indices<Int> own_pages = row_of(table_, sequence.number + list.displacement, row_stride_);
    const std::int64_t new_tokens = sequence.end - sequence.begin;
    if (length < new_tokens || length > std::int64_t{longest_sequence_}) {
      if (length == 0 && is_padding(own_pages)) return {};
      return {IndexKind::length, length, new_tokens, longest_sequence_};
    }
    const Resolved logical = this->page_size_.slot_of(length - (sequence.end - token));
    const std::int64_t page = index_at<Int>(own_pages, logical.page);
    const std::int64_t pages = pages_;
    if (page >= pages) return {IndexKind::page, page, 0, pages - 1};
    if (page >= 0) slot = {static_cast<decltype(slot.page)>(page), logical.offset};
    return {};
  }

 private:
  /// Page lists count as a block table whose rows are one entry apart.
  struct PageList {
    Int displacement = 0;  ///< From the sequence's own row to that of its first page.
    Int before_last_page = 0;
  };

  /// For a sequence of length 0. In a prefill that has given it a page, the length more likely
  /// leaves out the new tokens by mistake.
  [[nodiscard]] ROPEWALK_FUNCTION bool is_padding(const Indices<Int>& own_pages) const {
    return ragged_.cu_seqlens.data == nullptr || longest_sequence_ == 0 ||
           index_at<Int>(own_pages, 0) < 0;
  }

  /// An empty list makes its sequence padding.
  ROPEWALK_FUNCTION Fault find_page_list(Sequence<Int>& sequence, std::int64_t length,
                                         PageList& list) const {
    const std::int64_t begin = index_at(indptr_, sequence.number);
    const std::int64_t end = index_at<Int>(indptr_, sequence.number + 1);
    const std::int64_t listed = this->page_size_.slot_of(longest_sequence_).page;
    const std::int64_t page_size = this->page_size_.slots();
    if (!is_below(begin, listed + 1)) return {IndexKind::indptr, begin, 0, listed};
    if (end < begin || end > listed) return {IndexKind::indptr, end, begin, listed};
    if (end > begin && (length < 1 || length > page_size)) {
      return {IndexKind::last_page_len, length, 1, page_size};
    }
    sequence.exists = end > begin;
    list = {static_cast<Int>(begin - sequence.number),
            static_cast<Int>((end - begin - 1) * page_size)};
    return {};
  }

  template <class Position>
  ROPEWALK_FUNCTION Fault find_ragged(Int token, [[maybe_unused]] const Position& position,
                                      Sequence<Int>& sequence) const {
    if constexpr (requires { position.sequence; }) {
      sequence = position.sequence;
      if (shares_sequences_) return {};
    }
    return find_sequence(ragged_, token, sequence);
  }

  Indices<Int> table_;
  Indices<Int> indptr_;
  Sequences<Int> ragged_;
  Int row_stride_;
  Int pages_;
  Int longest_sequence_;
  bool by_block_table_;
  bool shares_sequences_;
  bool is_ragged_or_listed_;
};

}  // namespace ropewalk::detail
