#pragma once

#include <cstdint>

#include "ropewalk/detail/steps/groups.hpp"
#include "ropewalk/detail/steps/pages.hpp"

// Where the elements and the scales of a GroupFormat lie in a cache.
namespace ropewalk::detail {

/// On a GPU, packs of several elements need this much of their head's address.
inline constexpr std::uint32_t kWordBytes = 4;

template <class Int = std::int64_t>
struct Groups {
  StridedView<void, 5, Int> scales;  ///< [pages, page_size / y, y, heads, groups]
  Divisor y;
  Divisor width;
  std::uint32_t quantised_channels = 0;  ///< Of a head; the rest are bfloat16. 0 turns this off.
  std::uint32_t alignment = 0;           ///< Of every head's elements, in bytes.
  GroupRule rule;

  ROPEWALK_FUNCTION explicit operator bool() const { return quantised_channels != 0; }

  template <class OtherInt>
  [[nodiscard]] ROPEWALK_FUNCTION Groups<OtherInt> as() const {
    return {scales.template as<void, OtherInt>(), y, width, quantised_channels, alignment, rule};
  }
};

/// One head of one slot. With more than one element in a pack, its bytes must be contiguous.
template <class Int, bool IsContiguous>
class GroupedHead {
 public:
  using Bytes = PagedView<std::uint8_t, Int, IsContiguous>;

  ROPEWALK_FUNCTION GroupedHead(const Groups<Int>& groups, const Bytes& pages,
                                const BasicSlot<Int>& slot, std::uint32_t head, float global_scale)
      : groups_(groups), pages_(pages), bytes_(pages.head_at(slot, head)), global_(global_scale) {
    const auto [outer, inner] = groups.y.divide(static_cast<std::uint32_t>(slot.offset));
    scales_ = groups.scales.template as<std::uint8_t>()[slot.page][outer][inner][head];
  }

  /// The N values from `channel` on.
  template <class T, int N>
  [[nodiscard]] ROPEWALK_FUNCTION Bits<T, N> load(std::uint32_t channel) const {
    if (ROPEWALK_RARELY(channel >= groups_.quantised_channels)) {
      const auto halves = load_bytes<2 * N, N>(place_of_half(channel));
      return narrow<T>(convert<Real<T>>(widen<bfloat16>(halves)));
    }
    const GroupRule& rule = groups_.rule;
    const void* place = scales_.from(groups_.width.divide(channel).quotient).data;
    const std::uint32_t stored = rule.scale == ScaleFormat::float32
                                     ? arch::load<std::uint32_t>(place, false)
                                     : arch::load<std::uint8_t>(place, false);
    const auto elements =
        rule.is_fp4()
            ? from_nibble_codes<N>(load_bytes<(N + 1) / 2, N>(channel / 2).at[0] >> channel % 2 * 4)
            : from_byte_codes<N>(rule, load_bytes<N, N>(channel));
    return narrow<T>(convert<Real<T>>(elements) *
                     broadcast<N>(static_cast<Real<T>>(scale_from(rule, stored, global_))));
  }

  /// Chooses a group's scale from its largest magnitude, and writes it if `stores` is set.
  [[nodiscard]] ROPEWALK_FUNCTION float set_scale(std::uint32_t group, std::uint32_t largest,
                                                  bool stores) const {
    const GroupRule& rule = groups_.rule;
    const bool is_quantised = group * groups_.width.value() < groups_.quantised_channels;
    const std::uint32_t bits = is_quantised ? choose_scale(rule, largest, global_) : 0;
    if (stores) {
      void* place = scales_.from(group).data;
      if (rule.scale == ScaleFormat::float32) {
        arch::store(place, bits, false);
      } else {
        arch::store(place, static_cast<std::uint8_t>(bits), false);
      }
    }
    return scale_from(rule, bits, global_);
  }

  /// Two e2m1 share a byte, so they need N > 1.
  template <int N, int Contiguous = N>
  ROPEWALK_FUNCTION void store(std::uint32_t channel, const Pack<float, N>& x, float scale) const {
    if (ROPEWALK_RARELY(channel >= groups_.quantised_channels)) {
      return store_bytes<Contiguous>(place_of_half(channel), narrow<bfloat16>(with_plain_nans(x)));
    }
    const GroupRule& rule = groups_.rule;
    const auto elements = quotients(rule, x, scale);
    if constexpr (N > 1) {
      if (rule.is_fp4()) return store_bytes<Contiguous>(channel / 2, nibble_codes(rule, elements));
    }
    store_bytes<Contiguous>(channel, byte_codes(rule, elements));
  }

  /// A whole group by one thread. values_at(c) gives the N floats from channel c on.
  template <int N, class ValuesAt>
  ROPEWALK_FUNCTION void store_group(std::uint32_t group, const ValuesAt& values_at) const {
    const std::uint32_t first = group * groups_.width.value();
    const std::uint32_t end = first + groups_.width.value();
    std::uint32_t largest = 0;
    for (std::uint32_t channel = first; channel < end; channel += N) {
      largest = larger(largest, largest_magnitude(groups_.rule, values_at(channel)));
    }
    const float scale = set_scale(group, largest, true);
    if (N == 1 && groups_.rule.is_fp4() && first < groups_.quantised_channels) {
      for (std::uint32_t channel = first; channel < end; channel += 2) {
        const auto two = generate<float, 2>([&](int i) { return values_at(channel + i).at[0]; });
        store<2, 1>(channel, two, scale);
      }
      return;
    }
    for (std::uint32_t channel = first; channel < end; channel += N) {
      store<N>(channel, values_at(channel), scale);
    }
  }

 private:
  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t place_of_half(std::uint32_t channel) const {
    const std::uint32_t quantised = groups_.quantised_channels;
    return (groups_.rule.is_fp4() ? quantised / 2 : quantised) + 2 * (channel - quantised);
  }

  template <int Contiguous>
  [[nodiscard]] ROPEWALK_FUNCTION std::uint8_t* address_of(std::uint32_t byte) const {
    if constexpr (Contiguous > 1) return bytes_.data + byte;
    return pages_.from(bytes_, byte).data;
  }

  // A record of elements and a float scale aligns its neighbour only to a word.
  template <int Count, int Contiguous>
  [[nodiscard]] ROPEWALK_FUNCTION Bits<Fp8, Count> load_bytes(std::uint32_t byte) const {
    const std::uint8_t* from = address_of<Contiguous>(byte);
    if constexpr (ROPEWALK_ON_GPU && Count > kWordBytes) {
      if (groups_.alignment < Count) {
        return generate<std::uint32_t, Count / kWordBytes>(
            [&](int i) { return arch::load<std::uint32_t>(from + i * kWordBytes, false); });
      }
    }
    return arch::load<Bits<Fp8, Count>>(from, false);
  }

  template <int Contiguous, class Word, int Words>
  ROPEWALK_FUNCTION void store_bytes(std::uint32_t byte, const Pack<Word, Words>& bits) const {
    std::uint8_t* to = address_of<Contiguous>(byte);
    if constexpr (ROPEWALK_ON_GPU && Words > 1) {
      if (groups_.alignment < sizeof(bits)) {
        return repeat<Words>([&](int i) { arch::store(to + i * kWordBytes, bits.at[i], false); });
      }
    }
    arch::store(to, bits, false);
  }

  const Groups<Int>& groups_;
  Bytes pages_;
  typename Bytes::Head bytes_;
  StridedView<std::uint8_t, 1, Int> scales_;
  float global_;
};

}  // namespace ropewalk::detail
