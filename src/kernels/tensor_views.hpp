#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/unit.hpp"
#include "kernels/variant.hpp"
#include "ropewalk/detail/pack.hpp"

namespace ropewalk::detail {

/// One head of one token.
template <class Int>
struct Row {
  Int token;
  std::uint32_t head;
  BasicSlot<Int> slot;
};

/// A tensor's source, target and cache, with their types, and where a unit lies in each.
template <class V>
class TensorViews {
 public:
  using T = typename V::Element;
  using Int = typename V::Int;
  using Packs = typename V::Packs;
  static constexpr int N = V::kPack;
  static constexpr bool kHasContiguousCache = V::kCache != CacheAxis::any;
  static constexpr bool kWritesCache = V::kHasCache && !V::kGathers;

  /// Where a unit's two packs start.
  using Source = Two<StridedView<const T, 1, Int, V::kHasContiguousRows>>;

  /// A head in the target and in the cache.
  struct Outputs {
    StridedView<T, 1, Int, V::kHasContiguousRows> target;
    Maybe<kWritesCache, StridedView<T, 1, Int, kHasContiguousCache>> cache;
  };

  /// A unit's two packs there.
  struct Places {
    Two<StridedView<T, 1, Int, V::kHasContiguousRows>> target;
    Maybe<kWritesCache, Two<StridedView<T, 1, Int, kHasContiguousCache>>> cache;
  };

  TensorViews() = default;

  ROPEWALK_FUNCTION explicit TensorViews(const Tensor& tensor)
      : source_(tensor.source.as<const T, Int, V::kHasContiguousRows>()),
        target_(tensor.target.as<T, Int, V::kHasContiguousRows>()),
        cache_(maybe<V::kHasCache>(tensor.cache.first_chunk.as<T, Int, kHasContiguousCache>())),
        chunks_(maybe<!kHasContiguousCache>(tensor.cache.as<T, Int>().chunks)),
        evict_first_(tensor.evict_first),
        source_gap_(maybe<V::kTakesBatches>(tensor.source_gap)),
        target_gap_(maybe<V::kTakesBatches>(tensor.target_gap)) {}

  [[nodiscard]] ROPEWALK_FUNCTION bool has_contiguous_source() const {
    return source_.has_contiguous_rows();
  }

  [[nodiscard]] ROPEWALK_FUNCTION EvictFirst evict_first() const {
    constexpr bool always = V::kEviction == Eviction::first;
    return V::kEviction == Eviction::as_planned ? evict_first_ : EvictFirst{always, always, always};
  }

  /// One pack, for a pass over a head before its units take their steps.
  [[nodiscard]] ROPEWALK_FUNCTION Bits<T, N> peek(const Row<Int>& row,
                                                  std::uint32_t channel) const {
    const auto pack = in_source(row).from(channel);
    return pack.has_contiguous_rows() ? arch::load<Bits<T, N>>(pack.data, false)
                                      : load_elements<N>(pack);
  }

  [[nodiscard]] ROPEWALK_FUNCTION Source source_of(const Row<Int>& row, const Unit& unit) const {
    const auto head = in_source(row);
    return {head.from(unit.first), head.from(unit.second)};
  }

  [[nodiscard]] ROPEWALK_FUNCTION auto in_target(const Row<Int>& row) const {
    return for_token(target_, target_gap_, row.token)[row.token][row.head];
  }

  [[nodiscard]] ROPEWALK_FUNCTION Outputs outputs_of(const Row<Int>& row) const {
    return {in_target(row), in_cache(row)};
  }

  // The same of a later head. A compiler that is short of registers would work out each from
  // nothing.
  [[nodiscard]] ROPEWALK_FUNCTION Source later(const Source& source, Int heads) const {
    return displaced(source, heads, source_.byte_strides[1]);
  }

  [[nodiscard]] ROPEWALK_FUNCTION Places later(Places places, Int heads) const {
    places.target = displaced(places.target, heads, target_.byte_strides[1]);
    if constexpr (kWritesCache)
      places.cache = displaced(places.cache, heads, cache_.byte_strides[2]);
    return places;
  }

  /// From the places in the cache's first slot.
  [[nodiscard]] ROPEWALK_FUNCTION Places
  in_slot(Places places, [[maybe_unused]] const BasicSlot<Int>& slot) const {
    if constexpr (kWritesCache) {
      if (!slot.is_padding())
        places.cache = displaced(displaced(places.cache, slot.page, cache_.byte_strides[0]),
                                 slot.offset, cache_.byte_strides[1]);
    }
    return places;
  }

  ROPEWALK_FUNCTION void store_to_plain_target(const Places& places, const Unit& unit,
                                               const Packs& packs) const {
    store_as<T>(places, kToTarget, unit, packs, false);
  }

 protected:
  /// Only those in `to` are worked out. The target's elements have `target_bytes`.
  [[nodiscard]] ROPEWALK_FUNCTION Places places_of(const Row<Int>& row, const Unit& unit,
                                                   unsigned to, Int target_bytes) const {
    Places places;
    if (!V::kShifts && (to & kToTarget) != 0) {
      const auto head = in_target(row);
      const Int stride = V::kHasContiguousRows ? target_bytes : target_.byte_strides[2];
      places.target = {head.displaced(unit.first, stride), head.displaced(unit.second, stride)};
    }
    if constexpr (kWritesCache) {
      if ((to & kToCache) != 0) places.cache = places_in<kToCache, T>(row, unit);
      places.cache.first.byte_strides[0] = places.cache.second.byte_strides[0] =
          cache_.byte_strides[3];
    }
    return places;
  }

  template <class E>
  [[nodiscard]] ROPEWALK_FUNCTION PagedView<E, Int, kHasContiguousCache> pages_of() const {
    return {cache_.template as<E>(), chunks_};
  }

  template <class E>
  ROPEWALK_FUNCTION Two<Bits<E, N>> load_cached(const Row<Int>& row, const Unit& unit,
                                                bool along_tokens) const {
    const auto pages = pages_of<const E>();
    return load_packs<N>(pages.from(row.slot, row.head, unit.first),
                         pages.from(row.slot, row.head, unit.second), evict_first().cache,
                         along_tokens);
  }

  [[nodiscard]] ROPEWALK_FUNCTION auto in_source(const Row<Int>& row) const {
    return for_token(source_, source_gap_, row.token)[row.token][row.head];
  }

  ROPEWALK_FUNCTION static auto in_target(const Outputs& outputs) { return outputs.target; }

  [[nodiscard]] ROPEWALK_FUNCTION auto in_cache([[maybe_unused]] const Row<Int>& row) const {
    if constexpr (kWritesCache) {
      return pages_of<T>().head_at(row.slot, row.head);
    } else {
      return Absent{};
    }
  }
  ROPEWALK_FUNCTION static auto in_cache(const Outputs& outputs) { return outputs.cache; }

  template <class E, class Where>
  ROPEWALK_FUNCTION void store_as(const Where& where, unsigned to, const Unit& unit,
                                  const Two<Bits<E, N>>& packs, bool along_tokens) const {
    if (!V::kShifts && (to & kToTarget) != 0)
      store_at<kToTarget>(places_in<kToTarget, E>(where, unit), packs, along_tokens);
    if constexpr (kWritesCache) {
      if ((to & kToCache) != 0)
        store_at<kToCache>(places_in<kToCache, E>(where, unit), packs, along_tokens);
    }
  }

 private:
  /// Where a unit's two packs of E start in one destination.
  template <Destinations To, class E, class Where>
  [[nodiscard]] ROPEWALK_FUNCTION auto places_in(const Where& where, const Unit& unit) const {
    using Place =
        StridedView<E, 1, Int, To == kToTarget ? V::kHasContiguousRows : kHasContiguousCache>;
    if constexpr (std::is_same_v<Where, Places> && To == kToTarget) {
      return Two<Place>{where.target.first.template as<E>(), where.target.second.template as<E>()};
    } else if constexpr (std::is_same_v<Where, Places>) {
      return Two<Place>{where.cache.first.template as<E>(), where.cache.second.template as<E>()};
    } else if constexpr (To == kToTarget) {
      const Place head = in_target(where).template as<E>();
      return Two<Place>{head.from(unit.first), head.from(unit.second)};
    } else {
      const Place head = in_cache(where).template as<E>();
      return Two<Place>{pages_of<E>().from(head, unit.first),
                        pages_of<E>().from(head, unit.second)};
    }
  }

  template <class Place>
  ROPEWALK_FUNCTION static Two<Place> displaced(const Two<Place>& both, Int index, Int stride) {
    return {both.first.displaced(index, stride), both.second.displaced(index, stride)};
  }

  template <Destinations To, class Place, class P>
  ROPEWALK_FUNCTION void store_at(const Two<Place>& places, const Two<P>& packs,
                                  bool along_tokens = false) const {
    if constexpr (To == kToCache && !kHasContiguousCache && sizeof(P) > kChunkBytes) {
      if (chunks_.x.value() < N) {
        store_chunks(places.first, packs.first);
        return store_chunks(places.second, packs.second);
      }
    }
    store_packs<N>(places.first, places.second, packs,
                   To == kToTarget ? evict_first().target : evict_first().cache, along_tokens);
  }

  /// For a CPU's pack that spans several chunks.
  template <class E, class P>
  ROPEWALK_FUNCTION void store_chunks(const StridedView<E, 1, Int>& place, const P& pack) const {
    constexpr int x = kChunkBytes / sizeof(E);
    const auto chunks = bit_cast<Elements<Bits<E, x>, N / x>>(pack);
    repeat<N / x>([&](int i) {
      arch::store(place.displaced(i, chunks_.byte_stride).data, chunks.at[i], false);
    });
  }

  StridedView<const T, 3, Int, V::kHasContiguousRows> source_;
  StridedView<T, 3, Int, V::kHasContiguousRows> target_;
  Maybe<V::kHasCache, StridedView<T, 4, Int, kHasContiguousCache>> cache_;
  Maybe<!kHasContiguousCache, Chunks<Int>> chunks_;
  EvictFirst evict_first_;
  Maybe<V::kTakesBatches, SequenceGap> source_gap_;
  Maybe<V::kTakesBatches, SequenceGap> target_gap_;
};

}  // namespace ropewalk::detail
