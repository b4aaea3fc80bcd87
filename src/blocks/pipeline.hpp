#pragma once

#include <cstdint>

#include "blocks/norm.hpp"
#include "blocks/quantise.hpp"
#include "blocks/rotate.hpp"
#include "blocks/transfer.hpp"

// What happens to one unit, in every operation and on every backend:
//
//     load -> [normalise] -> [rotate] -> [quantise] -> store to the target and the cache
//
// Each step rounds to T, so a fused call has the bits of the separate ones.
namespace ropewalk::detail {

/// What depends on the whole of a row.
template <class T>
struct RowFactors {
  Real<T> inverse_rms = 1;
  float scale = 1;
};

/// What a unit's place in its row decides; the same for every head.
template <class T, int N>
struct UnitFactors {
  Turn<T, N> turn;
  Two<Reals<T, N>> gains;
};

template <Features F>
ROPEWALK_FUNCTION bool is_normalised(const Stream& stream) {
  return has(F, kNorm) && stream.norm.enabled;
}

/// Fills in the factors that need a reduction. for_share(visit) shows it this thread's share of the
/// row, in packs of C.
template <class T, int C, Features F, class ForShare>
ROPEWALK_FUNCTION void reduce_row(const Stream& stream, const Team& team, const ForShare& for_share,
                                  RowFactors<T>& factors) {
  if constexpr (has(F, kNorm)) {
    if (stream.norm.enabled) {
      // Adding to -0 changes nothing, so a compiler can drop the first addition.
      auto squares = broadcast<C>(-Real<T>{0});
      for_share([&](const Two<Reals<T, C>>& x) { squares = squares + squares_of(x); });
      factors.inverse_rms = inverse_rms(stream.norm, squares, team);
    }
  }
  if constexpr (has(F, kSlotScales)) {
    if (stream.encoding.scale_per_slot) {
      auto largest = broadcast<C>(0.0F);
      for_share([&](const Two<Reals<T, C>>& x) { largest = larger_magnitudes(largest, x); });
      factors.scale = fitting_scale(largest, team);
    }
  }
}

template <class T, int N, Features F>
ROPEWALK_FUNCTION void store_unit(const Stream& stream, const Row& row, const Unit& unit,
                                  const Two<Bits<T, N>>& bits, float scale) {
  const bool has_cache = has(F, kCache) && stream.cache.data != nullptr;
  const bool to_target = (!has_cache || stream.target.data != nullptr) &&
                         !(has(F, kUneven) && stream.target_has_rest && !unit.rotates);
  if (to_target && (has_cache || !is_quantised<F>(stream))) {
    store<T, N, F>(stream.target, row, unit, bits);
  }
  if (has_cache && row.slot.page < 0) return;
  if constexpr (has(F, kFp8)) {
    if (is_quantised<F>(stream)) {
      const auto bytes = quantise<F>(widen<T>(bits), stream.encoding.fp8, scale);
      if (has_cache) {
        store<float8_e4m3, N, F>(stream.cache, row, unit, bytes);
      } else {
        store<float8_e4m3, N, F>(stream.target, row, unit, bytes);
      }
      if (has_slot_scales<F>(stream) && unit.first == 0) {
        store_once(address_of_scale<F>(stream, row), bit_cast<Bits<float, 1>>(scale));
      }
      return;
    }
  }
  if (has_cache) store<T, N, F>(stream.cache, row, unit, bits);
}

template <class T, int N, Features F>
ROPEWALK_FUNCTION void finish_unit(const Stream& stream, bool interleaved, const Row& row,
                                   const Unit& unit, Two<Bits<T, N>> bits,
                                   const RowFactors<T>& of_row, const UnitFactors<T, N>& of_unit) {
  if constexpr (has(F, kNorm)) {
    if (stream.norm.enabled) {
      bits = narrow<T>(normalise(widen<T>(bits), of_row.inverse_rms, of_unit.gains));
    }
  }
  if constexpr (has(F, kPairings)) {
    if (unit.rotates) bits = narrow<T>(rotate(widen<T>(bits), of_unit.turn, interleaved));
  }
  store_unit<T, N, F>(stream, row, unit, bits, of_row.scale);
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
