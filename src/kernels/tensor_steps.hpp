#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/norm_step.hpp"
#include "kernels/target_in_pages.hpp"
#include "kernels/tensor_views.hpp"
#include "ropewalk/detail/steps/encode.hpp"

namespace ropewalk::detail {

/// A tensor's Views with what its steps need, and how a unit is decoded and encoded.
template <class V>
class TensorSteps : public TensorViews<V> {
 public:
  using Views = TensorViews<V>;
  using T = typename V::Element;
  using Int = typename V::Int;
  using Packs = typename V::Packs;
  static constexpr int N = V::kPack;

  TensorSteps() = default;

  ROPEWALK_FUNCTION explicit TensorSteps(const Tensor& tensor)
      : Views(tensor),
        norm_(maybe<V::kNormalises>(NormStep<V>(tensor))),
        encoding_(maybe<V::kEncodes>(encoding_of(tensor))),
        head_(tensor.head),
        to_(destinations_of(tensor)),
        groups_(maybe<V::kHasGroups>(tensor.groups.as<Int>())),
        position_factor_(maybe<V::kExtends>(tensor.position_factor)),
        target_in_pages_(
            maybe<V::kHasTargetInPages>(TypedTargetInPages<T, Int>(tensor.target_in_pages))) {}

  [[nodiscard]] ROPEWALK_FUNCTION const HeadShape& head() const { return head_; }

  [[nodiscard]] ROPEWALK_FUNCTION auto units() const {
    return Units<N, V::kHasPlainHeads>(V::kRotates ? head_ : HeadShape{head_.width});
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool is_normalised() const {
    if constexpr (V::kNormalises) return norm_.is_enabled();
    return false;
  }

  /// Whether the norm needs a pass over all of a token's heads before it can be applied.
  [[nodiscard]] ROPEWALK_FUNCTION bool measures_all_heads() const {
    if constexpr (V::kExtends)
      return norm_.is_across_heads() && !norm_.reads_sums() && !norm_.writes_sums();
    return false;
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool writes_groups() const {
    if constexpr (V::kWritesGroups) return static_cast<bool>(groups_);
    return false;
  }

  [[nodiscard]] ROPEWALK_FUNCTION const auto& norm() const { return norm_; }

  [[nodiscard]] ROPEWALK_FUNCTION const auto& groups() const { return groups_; }
  [[nodiscard]] ROPEWALK_FUNCTION const auto& target_in_pages() const { return target_in_pages_; }

  /// Where a token goes that the call's indices put in `slot`.
  [[nodiscard]] ROPEWALK_FUNCTION BasicSlot<Int> slot_of([[maybe_unused]] Int token,
                                                         const BasicSlot<Int>& slot) const {
    if constexpr (V::kHasTargetInPages) {
      if (target_in_pages_) return target_in_pages_.slot_of(token);
    }
    return slot;
  }

  /// `rule` is that of groups(), or a copy.
  [[nodiscard]] ROPEWALK_FUNCTION auto grouped_head(const Row<Int>& row, const GroupRule& rule,
                                                    float scale) const {
    return GroupedHead<Int, Views::kHasContiguousCache>(
        groups_, rule, this->template pages_of<std::uint8_t>(), row.slot, row.head, scale);
  }

  [[nodiscard]] ROPEWALK_FUNCTION Packs load(const typename Views::Source& source,
                                             bool along_tokens = false) const {
    return load_packs<N>(source.first, source.second, this->evict_first().source, along_tokens);
  }

  /// From the source; or else from the cache, still encoded. With `along_tokens`, each pack is
  /// one channel of N tokens.
  [[nodiscard]] ROPEWALK_FUNCTION Packs load(const Row<Int>& row, const Unit& unit,
                                             bool along_tokens = false) const {
    if constexpr (!V::kReadsCache) {
      return load(this->source_of(row, unit), along_tokens);
    } else if constexpr (!V::kEncodes) {
      return this->template load_cached<T>(row, unit, along_tokens);
    } else {
      if (!is_encoded()) return this->template load_cached<T>(row, unit, along_tokens);
      Packs packs{};
      visit_stored<Encoded>(encoding_.format, [&]<class Stored>(Stored /*stored*/) {
        const auto bits = this->template load_cached<Stored>(row, unit, false);
        memcpy(static_cast<void*>(&packs), &bits, sizeof(bits));
      });
      return packs;
    }
  }

  /// Calls visit(fetch, decode). fetch(row) starts to load a unit from the source or the cache, and
  /// decode() waits for it and gives its values.
  template <class Visit>
  ROPEWALK_FUNCTION void visit_reader(const Unit& unit, const Visit& visit) const {
    if constexpr (V::kReadsCache && V::kHasGroups) {
      if (groups_) {
        return visit(
            [&](const Row<Int>& row) ROPEWALK_INLINED {
              const auto head = grouped_head(row, groups_.rule, load_scale(row));
              return Two<StoredPack<N>>{head.template fetch<N>(unit.first),
                                        head.template fetch<N>(unit.second)};
            },
            [&](const Two<StoredPack<N>>& stored) ROPEWALK_INLINED {
              return Packs{stored.first.template decode<T>(groups_.rule),
                           stored.second.template decode<T>(groups_.rule)};
            });
      }
    }
    visit(
        [&](const Row<Int>& row) ROPEWALK_INLINED {
          return Fetched{load(row, unit), V::kReadsCache ? load_scale(row) : 1};
        },
        [&](const Fetched& fetched) ROPEWALK_INLINED {
          return V::kReadsCache ? decode(fetched.packs, fetched.scale) : fetched.packs;
        });
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool has_scale_for_each_head() const {
    if constexpr (V::kEncodes) return encoding_.scales.byte_strides[0] != 0;
    return false;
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

  [[nodiscard]] ROPEWALK_FUNCTION unsigned destinations([[maybe_unused]] const BasicSlot<Int>& slot,
                                                        [[maybe_unused]] const Unit& unit) const {
    if constexpr (!Views::kWritesCache) return kToTarget;
    return (unit.rotates ? to_ : to_ >> 2) & (slot.is_padding() ? kToTarget : kToBoth);
  }

  /// Only those in `to` are worked out.
  [[nodiscard]] ROPEWALK_FUNCTION auto places_of(const Row<Int>& row, const Unit& unit,
                                                 unsigned to) const {
    const Type format = target_format();
    return Views::places_of(row, unit, to,
                            format == Type::none ? sizeof(T) : (is_fp8_format(format) ? 1 : 2));
  }

  /// `where` is a Row, its Outputs or the unit's Places. `to` is some of the unit's destinations().
  template <class Where>
  ROPEWALK_FUNCTION void store(const Where& where, unsigned to, const Unit& unit,
                               const Packs& packs, [[maybe_unused]] float scale,
                               bool along_tokens = false) const {
    if constexpr (V::kEncodes && !V::kGathers) {
      const unsigned encoded = kIsAlwaysEncoded ? unsigned{kToCache} : encoding_.destination;
      if (!kIsAlwaysEncoded)
        this->template store_as<T>(where, to & ~encoded, unit, packs, along_tokens);
      if ((to & encoded) == 0) return;
      visit_stored<Encoded>(encoding_.format, [&]<class Stored>(Stored stored) {
        this->template store_as<Stored>(
            where, encoded, unit, encode<T, N>(stored, packs, encoding_.format, scale), false);
      });
    } else {
      this->template store_as<T>(where, to, unit, packs, along_tokens);
    }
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

  /// A GPU shifts packs of more than 16 bytes only if they are stored in fewer.
  static constexpr bool kIsAlwaysEncoded = ROPEWALK_ON_GPU && V::kShifts && N * sizeof(T) > 16;

  struct Fetched {
    Packs packs;
    float scale;
  };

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
    if constexpr (V::kEncodes) return kIsAlwaysEncoded || encoding_.format != Type::none;
    return false;
  }

  /// Two bits for the rotated channels, and above them two for the rest.
  ROPEWALK_FUNCTION static std::uint8_t destinations_of(const Tensor& tensor) {
    const unsigned all = tensor.destinations();
    return all | (tensor.target_has_rest ? all & kToCache : all) << 2;
  }

  Maybe<V::kNormalises, NormStep<V>> norm_;
  Maybe<V::kEncodes, TypedEncoding> encoding_;
  HeadShape head_;
  std::uint8_t to_ = 0;
  Maybe<V::kHasGroups, Groups<Int>> groups_;
  Maybe<V::kExtends, PositionFactor> position_factor_;
  Maybe<V::kHasTargetInPages, TypedTargetInPages<T, Int>> target_in_pages_;
};

}  // namespace ropewalk::detail
