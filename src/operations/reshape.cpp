#include <array>
#include <cstdint>

#include "checks/arrays.hpp"
#include "plan/refuse.hpp"
#include "ropewalk/detail/entry_points.hpp"

namespace ropewalk::detail {

Array split_heads(const Array& flat, std::int64_t head_size) {
  if (head_size < 1 || flat.extent[1] % head_size != 0) {
    refuse("ropewalk::split_heads", "head_size is ", head_size,
           "; it needs to be positive and to divide the width, ", flat.extent[1]);
  }
  Array array = flat;
  array.rank = 3;
  array.extent = {flat.extent[0], flat.extent[1] / head_size, head_size};
  array.stride = {flat.stride[0], flat.stride[1] * head_size, flat.stride[1]};
  return array;
}

Array merge_tokens(const Array& batched) {
  const std::int64_t batch = batched.extent[0];
  const std::int64_t seq = batched.extent[1];
  if (batch > 1 && seq > 1 && !is_empty(batched) && batched.stride[0] != seq * batched.stride[1]) {
    refuse("ropewalk::merge_tokens", "the batch stride is ", batched.stride[0], "; it needs ",
           seq * batched.stride[1],
           ", the length times the token stride. Use LayoutRight, or one call for each sequence");
  }
  Array array = batched;
  --array.rank;
  for (int axis = 0; axis < array.rank; ++axis) {
    array.extent[axis] = batched.extent[axis + 1];
    array.stride[axis] = batched.stride[axis + 1];
  }
  array.extent[0] = batch * seq;
  if (seq == 1) array.stride[0] = batched.stride[0];
  return array;
}

std::array<Array, 3> split_qkv(const Array& qkv, std::int64_t q_heads, std::int64_t kv_heads) {
  const std::int64_t width = qkv.extent[1];
  const bool fits = q_heads >= 1 && q_heads <= width && kv_heads >= 0 && kv_heads <= width;
  if (!fits || width % (q_heads + 2 * kv_heads) != 0) {
    refuse("ropewalk::split_qkv", "q_heads is ", q_heads, " and kv_heads is ", kv_heads,
           "; q_heads + 2 * kv_heads needs to divide the width, ", width);
  }
  const Array heads = split_heads(qkv, width / (q_heads + 2 * kv_heads));
  return {slice(heads, 1, 0, q_heads), slice(heads, 1, q_heads, kv_heads),
          slice(heads, 1, q_heads + kv_heads, kv_heads)};
}

}  // namespace ropewalk::detail
