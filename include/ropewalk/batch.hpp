#pragma once

#include "ropewalk/detail/reference.hpp"
#include "ropewalk/detail/view_adapter.hpp"

// A batch stands wherever activations of [tokens, heads, width] do, with any strides. Its tokens
// are counted sequence by sequence. If one of a call's activations is a batch, all must be.
namespace ropewalk {
namespace detail {

/// Described as [batch, seq, heads, width].
template <class View>
class Batch : public opaque::Reference<Array, typename View::memory_space, 1> {
  static_assert(kRankOf<View> == 4, "ropewalk: a batch must have rank 4");
};

template <class View>
struct ViewAdapter<Batch<View>> : ViewAdapter<View> {
  static constexpr bool kIsBatch = true;

  static Array describe(const Batch<View>& batch) { return Access::description(batch); }
};

}  // namespace detail

/// [batch, seq, heads, width], as a projection gives it.
template <class View>
auto bshd(const View& view) {
  return detail::make_reference<detail::Batch<View>>(detail::describe(view), view);
}

/// [batch, heads, seq, width], as PyTorch's attention takes it.
template <class View>
auto bhsd(const View& view) {
  return detail::make_reference<detail::Batch<View>>(
      detail::with_seq_before_heads(detail::describe(view)), view);
}

}  // namespace ropewalk
