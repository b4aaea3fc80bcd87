#pragma once

#include <cstdint>
#include <cstring>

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

  // Swizzled scales whose slots are not neighbours leave a gap after each run of groups.
  Divisor run{};
  Int gap_bytes = 0;

  ROPEWALK_FUNCTION explicit operator bool() const { return quantised_channels != 0; }

  template <class OtherInt>
  [[nodiscard]] ROPEWALK_FUNCTION Groups<OtherInt> as() const {
    return {
        scales.template as<void, OtherInt>(), y, width, quantised_channels, alignment, rule, run,
        static_cast<OtherInt>(gap_bytes)};
  }
};

/// N channels as they were loaded, since a GPU thread that decodes them waits for the loads.
template <int N>
struct StoredPack {
  Bits<bfloat16, N> bits;  ///< Elements fill only the start.
  std::uint32_t scale;
  float global_scale;
  bool is_quantised;

  template <class T>
  [[nodiscard]] ROPEWALK_FUNCTION Bits<T, N> decode(const GroupRule& rule) const {
    if (ROPEWALK_RARELY(!is_quantised)) return narrow_saturating<T>(widen<bfloat16>(bits));
    Bits<Fp8, N> bytes;
    memcpy(static_cast<void*>(&bytes), &bits, sizeof(bytes));
    const auto elements =
        rule.is_fp4() ? from_nibble_codes<N>(bytes.at[0]) : from_byte_codes<N>(rule, bytes);
    return dequantised<T>(elements, rule.largest_element, scale_from(rule, scale, global_scale));
  }
};

/// A thread that has a group to itself.
struct OneLane {
  static constexpr std::uint32_t count = 1;
  static constexpr bool is_live = true;

  ROPEWALK_FUNCTION static std::uint32_t lane() { return 0; }

  template <class Combine>
  ROPEWALK_FUNCTION static std::uint32_t reduce(std::uint32_t value, const Combine& /*combine*/) {
    return value;
  }
};

/// One head of one slot. With more than one element in a pack, its bytes must be contiguous.
template <class Int, bool IsContiguous>
class GroupedHead {
 public:
  using Bytes = PagedView<std::uint8_t, Int, IsContiguous>;

  ROPEWALK_FUNCTION GroupedHead(const Groups<Int>& groups, const GroupRule& rule,
                                const Bytes& pages, const BasicSlot<Int>& slot, std::uint32_t head,
                                float global_scale)
      : groups_(groups),
        rule_(rule),
        pages_(pages),
        bytes_(pages.head_at(slot, head)),
        global_(global_scale) {
    const auto [outer, inner] = groups.y.divide(static_cast<std::uint32_t>(slot.offset));
    scales_ = groups.scales.template as<std::uint8_t>()[slot.page][outer][inner][head];
  }

  /// Becomes a later head of the same slot.
  ROPEWALK_FUNCTION void go_on(Int heads) {
    bytes_ = bytes_.displaced(heads, pages_.first_chunk.byte_strides[2]);
    scales_ = scales_.displaced(heads, groups_.scales.byte_strides[3]);
  }

  ROPEWALK_FUNCTION void use_global_scale(float scale) { global_ = scale; }

  /// It multiplies the float32 scales that are stored, but does not change the elements.
  ROPEWALK_FUNCTION void use_factor(float factor) { factor_ = factor; }

  /// Bytes of ones make a scale of any format a NaN.
  ROPEWALK_FUNCTION void fill_with_nan(std::uint32_t width) const {
    ROPEWALK_NO_UNROLL
    for (std::uint32_t byte = 0; byte < place_of_half(width); ++byte)
      arch::store(address_of<1>(byte), std::uint8_t{0xff}, false);
    ROPEWALK_NO_UNROLL
    for (std::uint32_t group = 0; group < groups_.width.divide(width).quotient; ++group)
      store_scale(group, ~0U);
  }

  /// The N channels from `channel` on.
  template <int N>
  [[nodiscard]] ROPEWALK_FUNCTION StoredPack<N> fetch(std::uint32_t channel) const {
    StoredPack<N> stored{{}, 0, global_, is_quantised(channel)};
    const auto keep = [&](const auto& bytes) {
      memcpy(static_cast<void*>(&stored.bits), &bytes, sizeof(bytes));
    };
    if (ROPEWALK_RARELY(!stored.is_quantised)) {
      keep(load_bytes<2 * N, N>(place_of_half(channel)));
      return stored;
    }
    const void* place = place_of_scale(groups_.width.divide(channel).quotient);
    stored.scale = rule_.scale == ScaleFormat::float32 ? arch::load<std::uint32_t>(place, false)
                                                       : arch::load<std::uint8_t>(place, false);
    if (rule_.is_fp4()) {
      auto nibbles = load_bytes<(N + 1) / 2, N>(channel / 2);
      if constexpr (N == 1) nibbles.at[0] >>= channel % 2 * 4;
      keep(nibbles);
    } else {
      keep(load_bytes<N, N>(channel));
    }
    return stored;
  }

  template <class T, int N>
  [[nodiscard]] ROPEWALK_FUNCTION Bits<T, N> load(std::uint32_t channel) const {
    return fetch<N>(channel).template decode<T>(rule_);
  }

  /// Chooses a group's scale and stores the group. values_at(c) gives the N floats from channel c
  /// on. The `lanes` take its packs in turn, and store nothing unless they are live.
  template <int N, class ValuesAt, class Lanes = OneLane>
  ROPEWALK_FUNCTION void store_group(std::uint32_t group, const ValuesAt& values_at,
                                     const Lanes& lanes = {}) const {
    const std::uint32_t first = group * groups_.width.value();
    const std::uint32_t end = lanes.is_live ? first + groups_.width.value() : 0;
    const auto for_each = [&](std::uint32_t width, const auto& body) ROPEWALK_INLINED {
      ROPEWALK_NO_UNROLL
      for (auto channel = first + width * lanes.lane(); channel < end;
           channel += width * lanes.count)
        body(channel);
    };
    Magnitudes<N> magnitudes;
    for_each(N, [&](std::uint32_t channel) { magnitudes.add(rule_, values_at(channel)); });
    const std::uint32_t largest = largest_over(lanes, magnitudes);
    std::uint32_t scale = choose_scale(rule_, largest, global_);
    if (ROPEWALK_RARELY(rule_.four_over_six)) {
      const auto errors_with = [&](std::uint32_t bits) ROPEWALK_INLINED {
        std::uint32_t sum = 0;
        for_each(N, [&](std::uint32_t channel) ROPEWALK_INLINED {
          sum += squared_errors(rule_, values_at(channel), scale_from(rule_, bits, global_),
                                bit_cast<float>(largest));
        });
        return lanes.reduce(sum, [](auto a, auto b) { return a + b; });
      };
      GroupRule to_four = rule_;
      to_four.largest_element = 4;
      const std::uint32_t other = choose_scale(to_four, largest, global_);
      const std::uint32_t errors = errors_with(scale);
      if (errors_with(other) < errors) scale = other;
    }
    const float factor = use_scale(first, scale, lanes);
    if (N == 1 && rule_.is_fp4() && is_quantised(first)) {
      return for_each(2, [&](std::uint32_t channel) {
        const auto two = generate<float, 2>([&](int i) { return values_at(channel + i).at[0]; });
        store<2, 1>(channel, two, factor);
      });
    }
    for_each(N, [&](std::uint32_t channel)
                    ROPEWALK_INLINED { store<N>(channel, values_at(channel), factor); });
  }

  /// The same without four_over_six, where each of the lanes holds its part of the group: x, from
  /// `channel` on.
  template <int N, class Lanes>
  ROPEWALK_FUNCTION void store_part_of_group(std::uint32_t channel, const Pack<float, N>& x,
                                             const Lanes& lanes) const {
    Magnitudes<N> magnitudes;
    magnitudes.add(rule_, x);
    const float factor =
        use_scale(channel, choose_scale(rule_, largest_over(lanes, magnitudes), global_), lanes);
    if (lanes.is_live) store<N>(channel, x, factor);
  }

 private:
  template <class Lanes, int N>
  ROPEWALK_FUNCTION static std::uint32_t largest_over(const Lanes& lanes,
                                                      const Magnitudes<N>& magnitudes) {
    return lanes.reduce(magnitudes.largest(), [](auto a, auto b) { return larger(a, b); });
  }

  /// Stores the scale of the group that has `channel`, and returns what quotients() needs.
  template <class Lanes>
  [[nodiscard]] ROPEWALK_FUNCTION float use_scale(std::uint32_t channel, std::uint32_t chosen,
                                                  const Lanes& lanes) const {
    const std::uint32_t scale = is_quantised(channel) ? chosen : 0;
    if (lanes.is_live && lanes.lane() == 0) {
      store_scale(groups_.width.divide(channel).quotient,
                  factor_ == 1 ? scale : bit_cast<std::uint32_t>(bit_cast<float>(scale) * factor_));
    }
    return factor_for(rule_, scale_from(rule_, scale, global_));
  }

  [[nodiscard]] ROPEWALK_FUNCTION void* place_of_scale(std::uint32_t group) const {
    return scales_.from(group)
        .displaced(groups_.run.divide(group).quotient, groups_.gap_bytes)
        .data;
  }

  ROPEWALK_FUNCTION void store_scale(std::uint32_t group, std::uint32_t bits) const {
    void* place = place_of_scale(group);
    if (rule_.scale == ScaleFormat::float32) {
      arch::store(place, bits, false);
    } else {
      arch::store(place, static_cast<std::uint8_t>(bits), false);
    }
  }

  /// Two e2m1 share a byte, so they need N > 1.
  template <int N, int Contiguous = N>
  ROPEWALK_FUNCTION void store(std::uint32_t channel, const Pack<float, N>& x, float factor) const {
    if (ROPEWALK_RARELY(!is_quantised(channel))) {
      return store_bytes<Contiguous>(place_of_half(channel),
                                     narrow_saturating<bfloat16>(with_plain_nans(x)));
    }
    const auto elements = quotients(rule_, x, factor);
    // Processors disagree on the sign of a NaN, so a group whose scale is one gets zeros.
    const bool is_nan = (bit_cast<std::uint32_t>(factor) & kMagnitudeBits) > kInfinityBits;
    const auto store_codes = [&]<class Codes>(std::uint32_t byte, const Codes& codes) {
      store_bytes<Contiguous>(byte, is_nan ? Codes{} : codes);
    };
    if constexpr (N > 1) {
      if (rule_.is_fp4()) return store_codes(channel / 2, nibble_codes(rule_, elements));
    }
    store_codes(channel, byte_codes(rule_, elements));
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool is_quantised(std::uint32_t channel) const {
    return channel < groups_.quantised_channels;
  }

  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t place_of_half(std::uint32_t channel) const {
    const std::uint32_t quantised = groups_.quantised_channels;
    return (rule_.is_fp4() ? quantised / 2 : quantised) + 2 * (channel - quantised);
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
  const GroupRule& rule_;
  Bytes pages_;
  typename Bytes::Head bytes_;
  StridedView<std::uint8_t, 1, Int> scales_;
  float global_;
  float factor_ = 1;
};

}  // namespace ropewalk::detail
