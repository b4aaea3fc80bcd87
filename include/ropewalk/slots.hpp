#pragma once

#include "ropewalk/detail/reference.hpp"
#include "ropewalk/detail/view_adapter.hpp"

namespace ropewalk {

/// Where in a cache each token belongs. It must cover all tokens, unless it is padded(). One with a
/// negative slot or page is padding: it is rotated but not cached.
/// Like a View, a Slots shares its arguments' memory and keeps it alive.
template <class Space>
class Slots : public detail::opaque::Reference<detail::SlotSource, Space, 4> {};

/// Token t goes to page slots[t] / page_size, at slots[t] % page_size.
template <class View>
auto slot_mapping(const View& slots) {
  return detail::make_reference<Slots<typename View::memory_space>>(
      detail::SlotSource{.slots = detail::describe_indices<1>(slots)}, slots);
}

/// Decode: token b is the last of the lengths[b] tokens of sequence b.
/// `table` is [sequences, pages per sequence]. A sequence of length 0 is padding.
template <class TableView, class Lengths>
auto block_table(const TableView& table, const Lengths& lengths) {
  return detail::make_reference<Slots<detail::CommonSpace<TableView, Lengths>>>(
      detail::SlotSource{.block_table = detail::describe_indices<2>(table),
                         .lengths = detail::describe_indices<1>(lengths)},
      table, lengths);
}

/// Prefill, chunked or whole: tokens cu_seqlens[b] to cu_seqlens[b + 1] - 1 are the last ones of
/// the lengths[b] tokens of sequence b.
template <class TableView, class Lengths, class CuSeqlens>
auto block_table(const TableView& table, const Lengths& lengths, const CuSeqlens& cu_seqlens) {
  return detail::make_reference<Slots<detail::CommonSpace<TableView, Lengths, CuSeqlens>>>(
      detail::SlotSource{.block_table = detail::describe_indices<2>(table),
                         .lengths = detail::describe_indices<1>(lengths),
                         .cu_seqlens = detail::describe_indices<1>(cu_seqlens)},
      table, lengths, cu_seqlens);
}

/// FlashInfer's form of a block table, for decode. Sequence b has the pages from indices[indptr[b]]
/// up to indices[indptr[b + 1]], and last_page_len[b] tokens in the last of them, the new one
/// included. A sequence without pages is padding.
template <class Indptr, class PageIndices, class LastPageLen>
auto page_lists(const Indptr& indptr, const PageIndices& indices,
                const LastPageLen& last_page_len) {
  return detail::make_reference<Slots<detail::CommonSpace<Indptr, PageIndices, LastPageLen>>>(
      detail::SlotSource{.block_table = detail::describe_indices<1>(indices),
                         .lengths = detail::describe_indices<1>(last_page_len),
                         .indptr = detail::describe_indices<1>(indptr)},
      indptr, indices, last_page_len);
}

/// The same for prefill, with `cu_seqlens` as in block_table.
template <class Indptr, class PageIndices, class LastPageLen, class CuSeqlens>
auto page_lists(const Indptr& indptr, const PageIndices& indices, const LastPageLen& last_page_len,
                const CuSeqlens& cu_seqlens) {
  const auto lists = page_lists(indptr, indices, last_page_len);
  detail::SlotSource source = detail::Access::description(lists);
  source.cu_seqlens = detail::describe_indices<1>(cu_seqlens);
  return detail::make_reference<Slots<detail::CommonSpace<decltype(lists), CuSeqlens>>>(
      source, indptr, indices, last_page_len, cu_seqlens);
}

/// Says that the tokens after the last slot or sequence are padding, as in a captured graph that is
/// replayed for fewer tokens.
template <class Space>
Slots<Space> padded(Slots<Space> slots) {
  detail::Access::description(slots).rest_is_padding = true;
  return slots;
}

}  // namespace ropewalk
