#pragma once

#include <cstdint>

#include "checks/checker.hpp"
#include "plan/sequence_gap.hpp"

// The axes that count a call's tokens: [tokens], or [batch, seq]. `first` is the call's first
// operand, which sets them for all the other arguments.
namespace ropewalk::detail {

inline bool is_batch(const Array& activations) { return activations.rank == 4; }

inline std::int64_t tokens_in(const Array& activations) {
  return activations.extent[0] * (is_batch(activations) ? activations.extent[1] : 1);
}

inline int head_axis(const Array& activations) { return is_batch(activations) ? 2 : 1; }
inline int channel_axis(const Array& activations) { return head_axis(activations) + 1; }

/// From token to token.
struct TokenStrides {
  std::int64_t bytes;
  SequenceGap gap{};
};

/// Requires activations with the tokens of `first`.
TokenStrides strides_of_activations(const Checker& check, Argument first, Argument activations);

/// Requires a value for each token, along the `count` axes from `axis` on. In a batch these are
/// [batch, seq]; or [1, seq] or [seq], which all sequences share.
TokenStrides strides_of_tokens(const Checker& check, Argument first, Argument argument, int axis,
                               int count);

}  // namespace ropewalk::detail
