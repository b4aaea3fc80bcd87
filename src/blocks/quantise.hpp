#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "blocks/row_share.hpp"
#include "primitives/math.hpp"
#include "primitives/shuffle.hpp"

namespace ropewalk::detail {

template <Features F>
ROPEWALK_FUNCTION bool is_quantised(const Stream& stream) {
  return has(F, kFp8) && stream.encoding.fp8 != Type::none;
}

template <Features F>
ROPEWALK_FUNCTION bool has_slot_scales(const Stream& stream) {
  return has(F, kSlotScales) && stream.encoding.scale_per_slot;
}

template <Features F>
ROPEWALK_FUNCTION char* address_of_scale(const Stream& stream, const Row& row) {
  const Encoding& encoding = stream.encoding;
  char* first = has_slot_scales<F>(stream) ? step_to<F>(encoding.scale, stream.cache, row.slot)
                                           : encoding.scale;
  return step<F>(first, row.head, encoding.scale_head_stride);
}

/// The scale that a row is stored with, unless the write itself is to choose one.
template <Features F>
ROPEWALK_FUNCTION float load_scale(const Stream& stream, const Row& row) {
  if (!has(F, kFp8) || stream.encoding.scale == nullptr) return 1;
  if (has_slot_scales<F>(stream) && !has(F, kGather)) return 1;
  return load_shared<float>(address_of_scale<F>(stream, row));
}

template <class E, int N>
ROPEWALK_FUNCTION Pack<float, N> larger_magnitudes(const Pack<float, N>& so_far,
                                                   const Two<Pack<E, N>>& x) {
  // NaN compares false, so it is passed over.
  const auto larger = [](float a, float b) { return std::fabs(b) > a ? std::fabs(b) : a; };
  return generate<float, N>([&](int i) {
    return larger(larger(so_far.lane[i], static_cast<float>(x.first.lane[i])),
                  static_cast<float>(x.second.lane[i]));
  });
}

/// The scale that takes a row's largest magnitude to e4m3's largest value.
template <int N>
ROPEWALK_FUNCTION float fitting_scale(const Pack<float, N>& magnitudes, const Team& team) {
  const auto larger = [](float a, float b) { return a > b ? a : b; };
  Elements<float, 1> largest{};
  ROPEWALK_UNROLL
  for (int i = 0; i < N; ++i) largest.at[0] = larger(largest.at[0], magnitudes.lane[i]);
  return larger(reduce_over_team(largest, team.size, larger).at[0] / 448, FLT_MIN);
}

template <Features F, class E, int N>
ROPEWALK_FUNCTION Two<Bits<float8_e4m3, N>> quantise(const Two<Pack<E, N>>& x, Type fp8,
                                                     float scale) {
  const Divider divide(scale);
  const Two<Pack<float, N>> scaled{divide(convert<float>(x.first)),
                                   divide(convert<float>(x.second))};
  return takes<F, kE4m3, kE5m2>(fp8 == Type::float8_e4m3) ? narrow<float8_e4m3>(scaled)
                                                          : narrow<float8_e5m2>(scaled);
}

template <class E, int N>
ROPEWALK_FUNCTION Two<Pack<E, N>> dequantise(const Two<Bits<float8_e4m3, N>>& bytes, Type fp8,
                                             float scale) {
  const auto x = fp8 == Type::float8_e4m3 ? widen<float8_e4m3>(bytes) : widen<float8_e5m2>(bytes);
  const auto factor = broadcast<N>(static_cast<E>(scale));
  return {convert<E>(x.first) * factor, convert<E>(x.second) * factor};
}

}  // namespace ropewalk::detail
