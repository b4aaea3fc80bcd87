#pragma once

#include <cstdint>

#include "blocks/norm.hpp"
#include "blocks/quantise.hpp"
#include "blocks/rotate.hpp"
#include "blocks/transfer.hpp"

// What happens to one unit of a batch of heads, in every operation and on every backend:
//
//     load -> [normalise] -> [rotate] -> [quantise] -> store to the target and the cache
//
// Each step rounds to T, so a fused call has the bits of the separate ones.
namespace ropewalk::detail {

/// The same unit of each head of a batch.
template <class T, int N, int Depth>
using Held = Elements<Two<Bits<T, N>>, Depth>;

/// What depends on the whole of each row.
template <class T, int Depth>
struct RowFactors {
  Elements<Real<T>, Depth> inverse_rms;
  Elements<float, Depth> scale;
};

template <Features F>
ROPEWALK_FUNCTION bool is_normalised(const Stream& stream) {
  return has(F, kNorm) && stream.norm.enabled;
}

template <class T, int N, Features F, int Depth>
ROPEWALK_FUNCTION Held<T, N, Depth> load_units(const Stream& stream, const Batch<Depth>& batch,
                                               const Unit& unit) {
  Held<T, N, Depth> held;
  repeat<Depth>([&](int i) { held.at[i] = load<T, N, F>(stream.source, batch.row(i), unit); });
  return held;
}

template <class T, Features F, int Depth>
ROPEWALK_FUNCTION RowFactors<T, Depth> load_factors(const Stream& stream,
                                                    const Batch<Depth>& batch) {
  RowFactors<T, Depth> factors{};
  repeat<Depth>([&](int i) { factors.scale.at[i] = load_scale<F>(stream, batch.row(i)); });
  return factors;
}

/// Fills in the factors that need a reduction. for_share(i, visit) shows it this thread's share of
/// row i, in packs of C.
template <class T, int C, Features F, int Depth, class ForShare>
ROPEWALK_FUNCTION void reduce_rows(const Stream& stream, const Team& team,
                                   const ForShare& for_share, RowFactors<T, Depth>& factors) {
  if constexpr (has(F, kNorm)) {
    if (stream.norm.enabled) {
      Elements<Real<T>, Depth> sums;
      repeat<Depth>([&](int i) {
        // Adding to -0 changes nothing, so a compiler can drop the first addition.
        auto squares = broadcast<C>(-Real<T>{0});
        for_share(i, [&](const Two<Reals<T, C>>& x) { squares = squares + squares_of(x); });
        sums.at[i] = sum_of_lanes(squares);
      });
      sums = reduce_over_team(sums, team.size, [](Real<T> a, Real<T> b) { return a + b; });
      repeat<Depth>(
          [&](int i) { factors.inverse_rms.at[i] = inverse_rms(stream.norm, sums.at[i]); });
    }
  }
  if constexpr (has(F, kSlotScales)) {
    if (!stream.encoding.scale_per_slot) return;
    repeat<Depth>([&](int i) {
      auto largest = broadcast<C>(0.0F);
      for_share(i, [&](const Two<Reals<T, C>>& x) { largest = larger_magnitudes(largest, x); });
      factors.scale.at[i] = fitting_scale(largest, team);
    });
  }
}

template <class E, int N, Features F, int Depth, class Place>
ROPEWALK_FUNCTION void store_live(const Place& place, const Batch<Depth>& batch, const Unit& unit,
                                  const Held<E, N, Depth>& held) {
  repeat<Depth>([&](int i) {
    if (i < batch.live) store<E, N, F>(place, batch.row(i), unit, held.at[i]);
  });
}

template <class T, int N, Features F, int Depth>
ROPEWALK_FUNCTION void store_units(const Stream& stream, const Batch<Depth>& batch,
                                   const Unit& unit, const Held<T, N, Depth>& held,
                                   const Elements<float, Depth>& scales) {
  const bool has_cache = has(F, kCache) && stream.cache.data != nullptr;
  const bool to_target = (!has_cache || stream.target.data != nullptr) &&
                         !(has(F, kUneven) && stream.target_has_rest && !unit.rotates);
  if (to_target && (has_cache || !is_quantised<F>(stream)))
    store_live<T, N, F>(stream.target, batch, unit, held);
  if (has_cache && batch.slot.page < 0) return;
  if constexpr (has(F, kFp8)) {
    if (is_quantised<F>(stream)) {
      Held<float8_e4m3, N, Depth> bytes;
      repeat<Depth>([&](int i) {
        bytes.at[i] = quantise<F>(widen<T>(held.at[i]), stream.encoding.fp8, scales.at[i]);
        if (has_slot_scales<F>(stream) && unit.first == 0 && i < batch.live) {
          store_once(address_of_scale<F>(stream, batch.row(i)),
                     bit_cast<Bits<float, 1>>(scales.at[i]));
        }
      });
      if (has_cache) return store_live<float8_e4m3, N, F>(stream.cache, batch, unit, bytes);
      return store_live<float8_e4m3, N, F>(stream.target, batch, unit, bytes);
    }
  }
  if (has_cache) store_live<T, N, F>(stream.cache, batch, unit, held);
}

/// get_weights() and get_angles() give the norm's weights, and the cosines and sines, of the unit.
template <class T, int N, Features F, int Depth, class GetWeights, class GetAngles>
ROPEWALK_FUNCTION void finish_units(const Stream& stream, bool interleaved,
                                    const Batch<Depth>& batch, const Unit& unit,
                                    Held<T, N, Depth> held, const RowFactors<T, Depth>& factors,
                                    const GetWeights& get_weights, const GetAngles& get_angles) {
  if constexpr (has(F, kNorm)) {
    if (stream.norm.enabled) {
      const auto gains = as_gains<T, N>(stream.norm, get_weights());
      repeat<Depth>([&](int i) {
        held.at[i] = narrow<T>(normalise(widen<T>(held.at[i]), factors.inverse_rms.at[i], gains));
      });
    }
  }
  if constexpr (has(F, kPairings)) {
    if (unit.rotates) {
      const auto turn = widen<T>(get_angles());
      repeat<Depth>(
          [&](int i) { held.at[i] = narrow<T>(rotate(widen<T>(held.at[i]), turn, interleaved)); });
    }
  }
  store_units<T, N, F>(stream, batch, unit, held, factors.scale);
}

/// The way back: from the cache to the target.
template <class T, int N, Features F>
ROPEWALK_FUNCTION void gather_unit(const Stream& stream, const Row& row, const Unit& unit) {
  if constexpr (has(F, kFp8)) {
    if (is_quantised<F>(stream)) {
      const auto values = dequantise<Real<T>, N>(load<float8_e4m3, N, F>(stream.cache, row, unit),
                                                 stream.encoding.fp8, load_scale<F>(stream, row));
      store<T, N, F>(stream.target, row, unit, narrow<T>(values));
      return;
    }
  }
  store<T, N, F>(stream.target, row, unit, load<T, N, F>(stream.cache, row, unit));
}

}  // namespace ropewalk::detail
