#pragma once

#include "ropewalk/detail/reference.hpp"
#include "ropewalk/detail/view_adapter.hpp"

namespace ropewalk {

/// Where in a cache each token belongs. Tokens that it does not cover are padding, and so are
/// those with a negative slot or page: they are rotated but not cached.
/// Like a View, a Slots shares its arguments' memory and keeps it alive.
template <class Space>
class Slots : public detail::opaque::Reference<detail::SlotSource, Space> {};

/// Token t goes to page slots[t] / page_size, at slots[t] % page_size.
template <class View>
auto slot_mapping(const View& slots) {
  return detail::make_reference<Slots<typename View::memory_space>>(
      detail::SlotSource{detail::describe_indices<1>(slots), {}, {}, {}}, slots);
}

/// Decode: token b is the last of the lengths[b] tokens of sequence b.
/// `table` is [sequences, pages per sequence]. A sequence of length 0 is padding.
template <class TableView, class Lengths>
auto block_table(const TableView& table, const Lengths& lengths) {
  return detail::make_reference<Slots<detail::CommonSpace<TableView, Lengths>>>(
      detail::SlotSource{
          {}, detail::describe_indices<2>(table), detail::describe_indices<1>(lengths), {}},
      table, lengths);
}

/// Prefill, chunked or whole: tokens cu_seqlens[b] to cu_seqlens[b + 1] - 1 are the last ones of
/// the lengths[b] tokens of sequence b.
template <class TableView, class Lengths, class CuSeqlens>
auto block_table(const TableView& table, const Lengths& lengths, const CuSeqlens& cu_seqlens) {
  return detail::make_reference<Slots<detail::CommonSpace<TableView, Lengths, CuSeqlens>>>(
      detail::SlotSource{{},
                         detail::describe_indices<2>(table),
                         detail::describe_indices<1>(lengths),
                         detail::describe_indices<1>(cu_seqlens)},
      table, lengths, cu_seqlens);
}

}  // namespace ropewalk
