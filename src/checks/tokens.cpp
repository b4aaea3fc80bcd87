#include "checks/tokens.hpp"

#include "checks/arrays.hpp"

namespace ropewalk::detail {
namespace {

TokenStrides batch_strides(const Checker& check, Argument first, std::int64_t between_sequences,
                           std::int64_t between_tokens) {
  const std::int64_t sequences = first.array.extent[0];
  const std::int64_t length = first.array.extent[1];
  if (length > INT32_MAX || (length > 0 && sequences > INT32_MAX / length)) {
    check.refuse(first.name, " has ", sequences, " sequences of ", length,
                 " tokens; a batch needs at most ", INT32_MAX, " in all");
  }
  if (length <= 1) return {between_sequences};
  if (sequences <= 1) return {between_tokens};
  return {
      between_tokens,
      {between_sequences - length * between_tokens, Divisor(static_cast<std::uint32_t>(length))}};
}

}  // namespace

TokenStrides strides_of_activations(const Checker& check, Argument first, Argument activations) {
  if (is_batch(first.array)) {
    check.require_rank(activations, 4, "a batch, since the others are");
    check.require_extent(activations, 0, "sequences", first.array.extent[0], first.name);
  } else {
    check.require_rank(activations, 3, "[tokens, heads, width]");
  }
  return strides_of_tokens(check, first, activations, 0, head_axis(activations.array));
}

TokenStrides strides_of_tokens(const Checker& check, Argument first, Argument argument, int axis,
                               int count) {
  const Array& array = argument.array;
  if (!is_batch(first.array)) {
    check.require_extent(argument, axis, "tokens", first.array.extent[0], first.name);
    return {byte_stride(array, axis)};
  }
  const int seq = axis + count - 1;
  if (array.extent[seq] != first.array.extent[1]) {
    check.refuse(argument.name, " has ", array.extent[seq], " tokens in a sequence; it needs ",
                 first.array.extent[1], ", as ", first.name, " has in the order that was named");
  }
  if (count == 1 || array.extent[axis] == 1) {
    return batch_strides(check, first, 0, byte_stride(array, seq));
  }
  check.require_extent(argument, axis, "sequences", first.array.extent[0], first.name);
  return batch_strides(check, first, byte_stride(array, axis), byte_stride(array, seq));
}

}  // namespace ropewalk::detail
