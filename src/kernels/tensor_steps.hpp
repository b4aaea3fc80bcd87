#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/unit.hpp"
#include "kernels/variant.hpp"
#include "ropewalk/detail/steps/encode.hpp"
#include "ropewalk/detail/steps/norm.hpp"
#include "ropewalk/detail/steps/rotate.hpp"

namespace ropewalk::detail {

/// One head of one token.
template <class Int>
struct Row {
  Int token;
  std::uint32_t head;
  BasicSlot<Int> slot;
};

/// What a unit's steps need of its whole row.
template <class T>
struct RowFactors {
  Real<T> norm;
  float scale;
};

enum Destinations : unsigned { kToTarget = 1, kToCache = 2, kToBoth = 3 };

/// A tensor's Views, with their types, and the steps that one unit of it takes in every kernel:
///
///     load -> [normalise] -> [rotate] -> [quantise] -> store to the target and the cache
///
/// Each step rounds to T, so a fused call has the bits of the separate ones.
template <class V>
class TensorSteps {
 public:
  using T = typename V::Element;
  using Int = typename V::Int;
  using Packs = typename V::Packs;
  static constexpr int N = V::kPack;

  TensorSteps() = default;

  ROPEWALK_FUNCTION explicit TensorSteps(const Tensor& tensor)
      : source_(tensor.source.as<const T, Int, V::kHasContiguousRows>()),
        target_(tensor.target.as<T, Int, V::kHasContiguousRows>()),
        cache_(maybe<V::kHasCache>(tensor.cache.first_chunk.as<T, Int, kHasContiguousCache>())),
        norm_(maybe<V::kNormalises>(TypedNorm(tensor))),
        scales_(maybe<V::kHasFp8>(tensor.encoding.scales.as<float, Int>())),
        chunks_(maybe<!kHasContiguousCache>(tensor.cache.as<T, Int>().chunks)),
        width_(static_cast<Count>(tensor.head.width)),
        rotary_dim_(static_cast<Count>(tensor.head.rotary_dim)),
        rotary_offset_(static_cast<Count>(tensor.head.rotary_offset)),
        fp8_(tensor.encoding.fp8),
        scale_per_slot_(tensor.encoding.scale_per_slot),
        target_has_rest_(tensor.target_has_rest),
        evict_first_(tensor.evict_first) {}

  [[nodiscard]] ROPEWALK_FUNCTION auto units() const {
    return Units<N, V::kHasPlainHeads>(V::kRotates ? HeadShape{width_, rotary_dim_, rotary_offset_}
                                                   : HeadShape{width_});
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool is_normalised() const {
    if constexpr (V::kNormalises) return norm_.enabled;
    return false;
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool chooses_scales() const {
    if constexpr (V::kChoosesScales) return scale_per_slot_;
    return false;
  }

  /// One pack, for a pass over a head before its units take their steps.
  [[nodiscard]] ROPEWALK_FUNCTION Reals<T, N> peek(const Row<Int>& row,
                                                   std::uint32_t channel) const {
    const auto pack = source_[row.token][row.head].from(channel);
    return widen<T>(pack.has_contiguous_rows() ? arch::load<Bits<T, N>>(pack.data, false)
                                               : load_elements<N>(pack));
  }

  /// From the source; or in a gather from the cache, still encoded.
  [[nodiscard]] ROPEWALK_FUNCTION Packs load(const Row<Int>& row, const Unit& unit) const {
    if constexpr (V::kGathers) {
      if (!is_quantised()) return load_cached<T>(row, unit);
      const auto bytes = load_cached<Fp8>(row, unit);
      Packs packs{};
      memcpy(static_cast<void*>(&packs), &bytes, sizeof(bytes));
      return packs;
    } else {
      const auto head = source_[row.token][row.head];
      return load_packs<N>(head.from(unit.first), head.from(unit.second), evict_first().source);
    }
  }

  /// The scale that a row is stored with, unless the write itself is to choose one.
  [[nodiscard]] ROPEWALK_FUNCTION float load_scale([[maybe_unused]] const Row<Int>& row) const {
    if constexpr (V::kHasFp8) {
      if (scales_.data != nullptr && !chooses_scales()) {
        const auto scales = V::kGathers ? scales_[row.slot.page][row.slot.offset] : scales_[0][0];
        return bit_cast<float>(load_read_only<1>(scales.from(row.head)));
      }
    }
    return 1;
  }

  [[nodiscard]] ROPEWALK_FUNCTION Packs decode(const Packs& loaded,
                                               [[maybe_unused]] float scale) const {
    if constexpr (V::kHasFp8) {
      Two<Bits<Fp8, N>> bytes;
      memcpy(static_cast<void*>(&bytes), &loaded, sizeof(bytes));
      if (is_quantised()) return dequantise<T, N>(bytes, fp8_, scale);
    }
    return loaded;
  }

  [[nodiscard]] ROPEWALK_FUNCTION FloatOr<T, N> load_weights(const Unit& unit) const {
    FloatOr<T, N> weights;
    weights.fill(norm_.is_float32, [&]<class E>(E /*type*/) {
      const auto view = norm_.weight.template as<const E, Int, (N > 1)>();
      const auto ones = narrow<E>(broadcast<N>(Real<E>{1}));
      if (ROPEWALK_RARELY(view.data == nullptr)) return Two<Bits<E, N>>{ones, ones};
      return Two<Bits<E, N>>{load_read_only<N>(view.from(unit.first)),
                             load_read_only<N>(view.from(unit.second))};
    });
    return weights;
  }

  [[nodiscard]] ROPEWALK_FUNCTION Two<Reals<T, N>> gains(const FloatOr<T, N>& weights) const {
    const auto [first, second] = weights.reals(norm_.is_float32);
    return {gains_of(first, norm_.unit_offset), gains_of(second, norm_.unit_offset)};
  }

  ROPEWALK_FUNCTION static Two<Real<T>> squares_of(const Packs& packs) {
    const auto x = widen<T>(packs);
    return {pairwise_squares(x.first), pairwise_squares(x.second)};
  }

  [[nodiscard]] ROPEWALK_FUNCTION Real<T> norm_factor(Real<T> sum_of_squares) const {
    return inverse_rms(sum_of_squares, norm_.inverse_width, norm_.epsilon);
  }

  [[nodiscard]] ROPEWALK_FUNCTION static Packs normalised(const Packs& packs, Real<T> factor,
                                                          const Two<Reals<T, N>>& gains) {
    const auto x = widen<T>(packs);
    return narrow<T>(Two<Reals<T, N>>{normalise(x.first, factor, gains.first),
                                      normalise(x.second, factor, gains.second)});
  }

  ROPEWALK_FUNCTION void store(const Row<Int>& row, const Unit& unit, const Packs& packs,
                               [[maybe_unused]] float scale, unsigned to = kToBoth) const {
    const bool has_cache = writes_cache();
    const bool to_cache = (to & kToCache) != 0 && has_cache && !row.slot.is_padding();
    const bool to_target = (to & kToTarget) != 0 && (!has_cache || target_.data != nullptr) &&
                           !(has_cache && target_has_rest_ && !unit.rotates);
    const bool encodes = !V::kGathers && is_quantised();
    if (to_target && (has_cache || !encodes)) store_target<T>(row, unit, packs);
    if constexpr (V::kHasFp8 && !V::kGathers) {
      if (encodes) {
        if (!(has_cache ? to_cache : to_target)) return;
        const auto bytes = quantise<T, N>(packs, fp8_, scale);
        if (!has_cache) return store_target<Fp8>(row, unit, bytes);
        if (chooses_scales() && unit.first == 0) {
          store_elements<1>(scales_[row.slot.page][row.slot.offset].from(row.head),
                            bit_cast<Bits<float, 1>>(scale));
        }
        return store_cached<Fp8>(row, unit, bytes);
      }
    }
    if (to_cache) store_cached<T>(row, unit, packs);
  }

  /// All the steps, for a kernel that has already made its passes over the row.
  template <class GetTurn>
  ROPEWALK_FUNCTION void run(const Row<Int>& row, const Unit& unit, const RowFactors<T>& factors,
                             [[maybe_unused]] bool interleaved,
                             [[maybe_unused]] const GetTurn& get_turn) const {
    Packs packs = load(row, unit);
    if constexpr (V::kGathers) packs = decode(packs, factors.scale);
    if constexpr (V::kNormalises) {
      if (is_normalised()) packs = normalised(packs, factors.norm, gains(load_weights(unit)));
    }
    if constexpr (V::kRotates) {
      if (unit.rotates) packs = rotate<T, N>(packs, get_turn(), interleaved);
    }
    store(row, unit, packs, factors.scale);
  }

 private:
  using Count = typename V::Count;
  static constexpr bool kHasContiguousCache = V::kCache != CacheAxis::any;

  struct TypedNorm {
    StridedView<const void, 1, Int> weight;
    Real<T> epsilon;
    Real<T> inverse_width;
    bool enabled;
    bool is_float32;
    bool unit_offset;

    TypedNorm() = default;
    ROPEWALK_FUNCTION explicit TypedNorm(const Tensor& tensor)
        : weight(tensor.norm.weight.as<const void, Int>()),
          epsilon(static_cast<Real<T>>(tensor.norm.epsilon)),
          inverse_width(static_cast<Real<T>>(1.0 / tensor.head.width)),
          enabled(tensor.norm.enabled),
          is_float32(tensor.norm.weight_is_float32),
          unit_offset(tensor.norm.unit_offset) {}
  };

  [[nodiscard]] ROPEWALK_FUNCTION bool is_quantised() const {
    if constexpr (V::kHasFp8) return fp8_ != Type::none;
    return false;
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool writes_cache() const {
    if constexpr (V::kHasCache && !V::kGathers) return cache_.data != nullptr;
    return false;
  }

  template <class E>
  [[nodiscard]] ROPEWALK_FUNCTION PagedView<E, Int, kHasContiguousCache> pages_of() const {
    return {cache_.template as<E>(), chunks_};
  }

  [[nodiscard]] ROPEWALK_FUNCTION EvictFirst evict_first() const {
    return V::kAlwaysEvictsFirst ? EvictFirst{true, true, true} : evict_first_;
  }

  template <class E>
  ROPEWALK_FUNCTION Two<Bits<E, N>> load_cached(const Row<Int>& row, const Unit& unit) const {
    const auto pages = pages_of<const E>();
    return load_packs<N>(pages.from(row.slot, row.head, unit.first),
                         pages.from(row.slot, row.head, unit.second), evict_first().cache);
  }

  template <class E>
  ROPEWALK_FUNCTION void store_target(const Row<Int>& row, const Unit& unit,
                                      const Two<Bits<E, N>>& packs) const {
    const auto head = target_.template as<E>()[row.token][row.head];
    store_packs<N>(head.from(unit.first), head.from(unit.second), packs, evict_first().target);
  }

  template <class E>
  ROPEWALK_FUNCTION void store_cached([[maybe_unused]] const Row<Int>& row,
                                      [[maybe_unused]] const Unit& unit,
                                      [[maybe_unused]] const Two<Bits<E, N>>& packs) const {
    if constexpr (V::kHasCache) {
      const auto pages = pages_of<E>();
      store_packs<N>(pages.from(row.slot, row.head, unit.first),
                     pages.from(row.slot, row.head, unit.second), packs, evict_first().cache);
    }
  }

  StridedView<const T, 3, Int, V::kHasContiguousRows> source_;
  StridedView<T, 3, Int, V::kHasContiguousRows> target_;
  Maybe<V::kHasCache, StridedView<T, 4, Int, kHasContiguousCache>> cache_;
  Maybe<V::kNormalises, TypedNorm> norm_;
  Maybe<V::kHasFp8, StridedView<float, 3, Int>> scales_;
  Maybe<!kHasContiguousCache, Chunks<Int>> chunks_;
  Count width_ = 0;
  Count rotary_dim_ = 0;
  Count rotary_offset_ = 0;
  Type fp8_ = Type::none;
  bool scale_per_slot_ = false;
  bool target_has_rest_ = false;
  EvictFirst evict_first_;
};

}  // namespace ropewalk::detail
