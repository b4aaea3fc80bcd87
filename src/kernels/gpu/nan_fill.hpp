#pragma once

#include <cstdint>

#include "kernels/tensor_steps.hpp"

// What the separate outputs of a token with a bad index get.
namespace ropewalk::detail {

/// In as many of `Count` channels from `first` on as the head has.
template <int Count, class V>
ROPEWALK_FUNCTION void store_nans(const TensorSteps<V>& steps, typename V::Int token,
                                  std::uint32_t head, std::uint32_t first) {
  using T = typename V::Element;
  const auto fill = [&](auto row, auto nan) ROPEWALK_INLINED {
    row = row.from(first);
    ROPEWALK_UNROLL
    for (int i = 0; i < Count; ++i) {
      if (first + i >= steps.units().width()) return;
      arch::store(row.data, nan, false);
      row = row.from(1);
    }
  };
  const auto row = steps.in_target(Row<typename V::Int>{token, head, {}});
  // Bytes of ones are a NaN's in every type but fnuz's.
  if (steps.target_format() != Type::none) {
    const std::uint8_t nan = is_fnuz(steps.target_format()) ? 0x80 : 0xff;
    return fill(row.template as<std::uint8_t>(), bit_cast<Bits<std::uint8_t, 1>>(nan));
  }
  Elements<std::uint8_t, sizeof(T)> ones;
  repeat<sizeof(T)>([&](int i) { ones.at[i] = 0xff; });
  fill(row, bit_cast<Bits<T, 1>>(ones));
}

/// The heads from `first` up to `end`, by one thread.
template <class V>
ROPEWALK_FUNCTION void fill_heads_with_nan(const TensorSteps<V>& steps, typename V::Int token,
                                           std::uint32_t first, std::uint32_t end) {
  ROPEWALK_NO_UNROLL
  for (std::uint32_t head = first; head < end; ++head) {
    if constexpr (V::kHasTargetInPages) {
      if (steps.target_in_pages()) {
        steps.grouped_head({token, head, steps.slot_of(token, {})}, steps.groups().rule, 1)
            .fill_with_nan(steps.head().width);
        continue;
      }
    }
    ROPEWALK_NO_UNROLL
    for (std::uint32_t channel = 0; channel < steps.units().width(); ++channel)
      store_nans<1>(steps, token, head, channel);
  }
}

}  // namespace ropewalk::detail
