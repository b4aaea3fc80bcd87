#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/norm_step.hpp"
#include "kernels/unit.hpp"
#include "kernels/variant.hpp"
#include "ropewalk/detail/steps/encode.hpp"

namespace ropewalk::detail {

/// One head of one token.
template <class Int>
struct Row {
  Int token;
  std::uint32_t head;
  BasicSlot<Int> slot;
};

/// A tensor's Views, with their types; what its steps need; and how a unit is loaded and stored.
template <class V>
class TensorSteps {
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

  TensorSteps() = default;

  ROPEWALK_FUNCTION explicit TensorSteps(const Tensor& tensor)
      : source_(tensor.source.as<const T, Int, V::kHasContiguousRows>()),
        target_(tensor.target.as<T, Int, V::kHasContiguousRows>()),
        cache_(maybe<V::kHasCache>(tensor.cache.first_chunk.as<T, Int, kHasContiguousCache>())),
        norm_(maybe<V::kNormalises>(NormStep<V>(tensor))),
        encoding_(maybe<V::kEncodes>(encoding_of(tensor))),
        chunks_(maybe<!kHasContiguousCache>(tensor.cache.as<T, Int>().chunks)),
        head_(tensor.head),
        to_(destinations_of(tensor)),
        evict_first_(tensor.evict_first),
        groups_(maybe<V::kHasGroups>(tensor.groups.as<Int>())),
        position_factor_(maybe<V::kExtends>(tensor.position_factor)),
        source_gap_(maybe<V::kTakesBatches>(tensor.source_gap)),
        target_gap_(maybe<V::kTakesBatches>(tensor.target_gap)) {}

  [[nodiscard]] ROPEWALK_FUNCTION auto units() const {
    return Units<N, V::kHasPlainHeads>(V::kRotates ? head_ : HeadShape{head_.width});
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool is_normalised() const {
    if constexpr (V::kNormalises) return norm_.is_enabled();
    return false;
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool normalises_across_heads() const {
    if constexpr (V::kExtends) return norm_.is_across_heads();
    return false;
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool normalises_after_rotation() const {
    if constexpr (V::kExtends) return norm_.follows_rotation();
    return false;
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool scales_by_position() const {
    if constexpr (V::kExtends) return static_cast<bool>(position_factor_);
    return false;
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool writes_groups() const {
    if constexpr (V::kWritesGroups) return static_cast<bool>(groups_);
    return false;
  }

  [[nodiscard]] ROPEWALK_FUNCTION const auto& norm() const { return norm_; }

  [[nodiscard]] ROPEWALK_FUNCTION const auto& groups() const { return groups_; }
  [[nodiscard]] ROPEWALK_FUNCTION bool has_contiguous_source() const {
    return source_.has_contiguous_rows();
  }

  /// `rule` is that of groups(), or a copy.
  [[nodiscard]] ROPEWALK_FUNCTION auto grouped_head(const Row<Int>& row,
                                                    const GroupRule& rule) const {
    return GroupedHead<Int, kHasContiguousCache>(groups_, rule, pages_of<std::uint8_t>(), row.slot,
                                                 row.head, load_scale(row));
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

  [[nodiscard]] ROPEWALK_FUNCTION Packs load(const Source& source,
                                             bool along_tokens = false) const {
    return load_packs<N>(source.first, source.second, evict_first().source, along_tokens);
  }

  /// From the source; or else from the cache, still encoded. With `along_tokens`, each pack is
  /// one channel of N tokens.
  [[nodiscard]] ROPEWALK_FUNCTION Packs load(const Row<Int>& row, const Unit& unit,
                                             bool along_tokens = false) const {
    if constexpr (!V::kReadsCache) {
      return load(source_of(row, unit), along_tokens);
    } else if constexpr (!V::kEncodes) {
      return load_cached<T>(row, unit, along_tokens);
    } else {
      if (!is_encoded()) return load_cached<T>(row, unit, along_tokens);
      Packs packs{};
      visit_stored<Encoded>(encoding_.format, [&]<class Stored>(Stored /*stored*/) {
        const auto bits = load_cached<Stored>(row, unit, false);
        memcpy(static_cast<void*>(&packs), &bits, sizeof(bits));
      });
      return packs;
    }
  }

  /// A unit's values, from the source or decoded from the cache.
  [[nodiscard]] ROPEWALK_FUNCTION Packs read(const Row<Int>& row, const Unit& unit) const {
    if constexpr (V::kReadsCache && V::kHasGroups) {
      if (groups_) {
        const auto head = grouped_head(row, groups_.rule);
        const Two<StoredPack<N>> stored{head.template fetch<N>(unit.first),
                                        head.template fetch<N>(unit.second)};
        return {stored.first.template decode<T>(groups_.rule),
                stored.second.template decode<T>(groups_.rule)};
      }
    }
    if constexpr (V::kReadsCache) return decode(load(row, unit), load_scale(row));
    return load(row, unit);
  }

  /// The scale that the caller gave for a row.
  [[nodiscard]] ROPEWALK_FUNCTION float load_scale([[maybe_unused]] const Row<Int>& row) const {
    if constexpr (V::kEncodes) {
      if (encoding_.scales.data == nullptr) return encoding_.scale;
      return bit_cast<float>(load_read_only<1>(encoding_.scales.from(row.head)));
    } else {
      return 1;
    }
  }

  template <class Position>
  [[nodiscard]] ROPEWALK_FUNCTION Real<T> position_factor(
      [[maybe_unused]] const Position& position) const {
    if constexpr (V::kExtends) {
      const auto first_axis = static_cast<std::uint32_t>(position.on_axis[0]);
      if (position_factor_) return position_factor_.template at<Real<T>>(first_axis);
    }
    return 1;
  }

  [[nodiscard]] ROPEWALK_FUNCTION Packs decode(const Packs& loaded,
                                               [[maybe_unused]] float scale) const {
    if constexpr (V::kEncodes) {
      if (!is_encoded()) return loaded;
      return visit_stored<Encoded>(encoding_.format, [&]<class Stored>(Stored stored) {
        Two<Bits<Stored, N>> bits;
        memcpy(static_cast<void*>(&bits), &loaded, sizeof(bits));
        return detail::decode<T, N>(stored, bits, encoding_.format, scale);
      });
    } else {
      return loaded;
    }
  }

  [[nodiscard]] ROPEWALK_FUNCTION unsigned all_destinations() const {
    return kWritesCache ? to_ & kToBoth : kToTarget;
  }

  [[nodiscard]] ROPEWALK_FUNCTION unsigned destinations([[maybe_unused]] const BasicSlot<Int>& slot,
                                                        [[maybe_unused]] const Unit& unit) const {
    if constexpr (!kWritesCache) return kToTarget;
    return (unit.rotates ? to_ : to_ >> 2) & (slot.is_padding() ? kToTarget : kToBoth);
  }

  [[nodiscard]] ROPEWALK_FUNCTION Outputs outputs_of(const Row<Int>& row) const {
    return {in_target(row), in_cache(row)};
  }

  // The same of a later head. A compiler that is short of registers would work out each from
  // nothing.
  [[nodiscard]] ROPEWALK_FUNCTION Source later(const Source& source, Int heads) const {
    return {source.first.displaced(heads, source_.byte_strides[1]),
            source.second.displaced(heads, source_.byte_strides[1])};
  }

  [[nodiscard]] ROPEWALK_FUNCTION Outputs later(Outputs outputs, Int heads) const {
    outputs.target = outputs.target.displaced(heads, target_.byte_strides[1]);
    if constexpr (kWritesCache)
      outputs.cache = outputs.cache.displaced(heads, cache_.byte_strides[2]);
    return outputs;
  }

  /// Whether units go to the target alone, as they are.
  [[nodiscard]] ROPEWALK_FUNCTION bool has_plain_target() const {
    return all_destinations() == kToTarget && (V::kGathers || !is_encoded());
  }

  ROPEWALK_FUNCTION void store_to_plain_target(const Outputs& outputs, const Unit& unit,
                                               const Packs& packs) const {
    store_as<T>(outputs, kToTarget, unit, packs, false);
  }

  /// `where` is a Row, or its Outputs. `to` is some of the unit's destinations().
  template <class Where>
  ROPEWALK_FUNCTION void store(const Where& where, unsigned to, const Unit& unit,
                               const Packs& packs, [[maybe_unused]] float scale,
                               bool along_tokens = false) const {
    if constexpr (V::kEncodes && !V::kGathers) {
      store_as<T>(where, to & ~encoding_.destination, unit, packs, along_tokens);
      if ((to & encoding_.destination) == 0) return;
      visit_stored<Encoded>(encoding_.format, [&]<class Stored>(Stored stored) {
        store_as<Stored>(where, encoding_.destination, unit,
                         encode<T, N>(stored, packs, encoding_.format, scale), false);
      });
    } else {
      store_as<T>(where, to, unit, packs, along_tokens);
    }
  }

  [[nodiscard]] ROPEWALK_FUNCTION auto in_target(const Row<Int>& row) const {
    return for_token(target_, target_gap_, row.token)[row.token][row.head];
  }

  /// Type::none if its elements are T.
  [[nodiscard]] ROPEWALK_FUNCTION Type target_format() const {
    if constexpr (V::kEncodes)
      return encoding_.destination == kToTarget ? encoding_.format : Type::none;
    return Type::none;
  }

 private:
  // Keys of 16 bits are shifted in their own type, so a shift of floats meets only fp8.
  using Encoded = std::conditional_t<V::kShifts, bfloat16, T>;

  struct TypedEncoding {
    StridedView<float, 1, Int> scales;
    float scale;
    Type format;
    std::uint8_t destination;  ///< The one that is encoded, if any is.
  };

  ROPEWALK_FUNCTION static TypedEncoding encoding_of(const Tensor& tensor) {
    const auto& [format, scale, scales] = tensor.encoding;
    const std::uint8_t destination = tensor.has_cache() ? kToCache : kToTarget;
    return {scales.template as<float, Int>(), scale, format,
            tensor.is_encoded() ? destination : std::uint8_t{0}};
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool is_encoded() const {
    if constexpr (V::kEncodes) return encoding_.format != Type::none;
    return false;
  }

  /// Two bits for the rotated channels, and above them two for the rest.
  ROPEWALK_FUNCTION static std::uint8_t destinations_of(const Tensor& tensor) {
    const unsigned all = tensor.destinations();
    return all | (tensor.target_has_rest ? all & kToCache : all) << 2;
  }

  template <class E>
  [[nodiscard]] ROPEWALK_FUNCTION PagedView<E, Int, kHasContiguousCache> pages_of() const {
    return {cache_.template as<E>(), chunks_};
  }

  [[nodiscard]] ROPEWALK_FUNCTION EvictFirst evict_first() const {
    constexpr bool always = V::kEviction == Eviction::first;
    return V::kEviction == Eviction::as_planned ? evict_first_ : EvictFirst{always, always, always};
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
    if ((to & kToTarget) != 0) {
      const auto head = in_target(where).template as<E>();
      store_packs<N>(head.from(unit.first), head.from(unit.second), packs, evict_first().target,
                     along_tokens);
    }
    if constexpr (kWritesCache) {
      if ((to & kToCache) == 0) return;
      const auto head = in_cache(where).template as<E>();
      if constexpr (!kHasContiguousCache && sizeof(Bits<E, N>) > kChunkBytes) {
        if (chunks_.x.value() < N) {
          store_chunks(head, unit.first, packs.first);
          return store_chunks(head, unit.second, packs.second);
        }
      }
      store_packs<N>(pages_of<E>().from(head, unit.first), pages_of<E>().from(head, unit.second),
                     packs, evict_first().cache, along_tokens);
    }
  }

  /// For a CPU's pack that spans several chunks.
  template <class E, class P>
  ROPEWALK_FUNCTION void store_chunks(const StridedView<E, 1, Int>& head, std::uint32_t channel,
                                      const P& pack) const {
    constexpr int x = kChunkBytes / sizeof(E);
    const auto chunks = bit_cast<Elements<Bits<E, x>, N / x>>(pack);
    repeat<N / x>([&](int i) {
      arch::store(head.displaced(channel / x + i, chunks_.byte_stride).data, chunks.at[i], false);
    });
  }

  StridedView<const T, 3, Int, V::kHasContiguousRows> source_;
  StridedView<T, 3, Int, V::kHasContiguousRows> target_;
  Maybe<V::kHasCache, StridedView<T, 4, Int, kHasContiguousCache>> cache_;
  Maybe<V::kNormalises, NormStep<V>> norm_;
  Maybe<V::kEncodes, TypedEncoding> encoding_;
  Maybe<!kHasContiguousCache, Chunks<Int>> chunks_;
  HeadShape head_;
  std::uint8_t to_ = 0;
  EvictFirst evict_first_;
  Maybe<V::kHasGroups, Groups<Int>> groups_;
  Maybe<V::kExtends, PositionFactor> position_factor_;
  Maybe<V::kTakesBatches, SequenceGap> source_gap_;
  Maybe<V::kTakesBatches, SequenceGap> target_gap_;
};

}  // namespace ropewalk::detail
