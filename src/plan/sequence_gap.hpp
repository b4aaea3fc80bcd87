#pragma once

#include <cstdint>

#include "ropewalk/detail/divisor.hpp"

namespace ropewalk::detail {

/// Kernels take a batch as one list of tokens. Where its sequences do not follow each other at the
/// token stride, each earlier sequence moves a token by some bytes more, or less.
struct SequenceGap {
  std::int64_t bytes = 0;
  Divisor length{};  ///< Of a sequence.

  /// Indexed by `token`, the result has that token's elements.
  template <class View>
  [[nodiscard]] ROPEWALK_FUNCTION View closed(View view, std::int64_t token) const {
    const std::int64_t sequence = length.divide(static_cast<std::uint32_t>(token)).quotient;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): on its own, it may point outside the array.
    view.data = reinterpret_cast<decltype(view.data)>(reinterpret_cast<std::intptr_t>(view.data) +
                                                      sequence * bytes);
    return view;
  }
};

/// `gap` is a SequenceGap, or is absent from a variant that takes no batches.
template <class View, class Gap>
ROPEWALK_FUNCTION View for_token(const View& view, [[maybe_unused]] const Gap& gap,
                                 [[maybe_unused]] std::int64_t token) {
  if constexpr (requires { gap.bytes; }) {
    return gap.closed(view, token);
  } else {
    return view;
  }
}

}  // namespace ropewalk::detail
