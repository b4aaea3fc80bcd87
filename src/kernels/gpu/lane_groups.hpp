#pragma once

#include <cstdint>

#include "kernels/gpu/reductions.hpp"
#include "kernels/gpu/thread_order.hpp"
#include "kernels/tensor_steps.hpp"

namespace ropewalk::detail {

/// A GroupFormat in the channel mapping. Each lane of a group holds the same unit of `Heads` heads,
/// and every lane of the warp must make the same calls of store().
template <class V, int Heads, class Warp>
struct LaneGroups {
  using T = typename V::Element;
  static constexpr int N = V::kPack;

  const TensorSteps<V>& steps;
  const Warp& warp;
  const Share& share;
  const Unit& unit;

  template <class Batch>
  ROPEWALK_FUNCTION void store(const Batch& batch) const {
    if constexpr (V::kHasAlignedGroups) {
      specialise(steps.groups().rule,
                 [&](const GroupRule& rule) ROPEWALK_INLINED { store_aligned(rule, batch); });
    } else {
      store_any(steps.groups().rule, batch);
    }
  }

 private:
  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t lanes() const { return share.lanes.value(); }
  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t lane() const { return warp.lane() & (lanes() - 1); }

  /// A lane without a unit may have read one that was already stored in place.
  [[nodiscard]] ROPEWALK_FUNCTION bool has_unit() const { return lane() < steps.units().count(); }

  [[nodiscard]] ROPEWALK_FUNCTION bool is_one_group() const {
    return steps.groups().width.value() == steps.units().width();
  }

  ROPEWALK_FUNCTION static Pack<float, N> floats(const Bits<T, N>& bits) {
    return as_floats<T>(bits);
  }

  template <class Head>
  ROPEWALK_FUNCTION void store_unit(const Head& head, const typename V::Packs& packs,
                                    const Two<float>& factors) const {
    head.template store<N>(unit.first, floats(packs.first), factors.first);
    head.template store<N>(unit.second, floats(packs.second), factors.second);
  }

  /// Neighbouring lanes share the groups of both their packs. A word holds the largest 16-bit
  /// magnitude of each, and even lanes choose the scale of the first while odd ones do the second.
  template <class Batch>
  ROPEWALK_FUNCTION void store_aligned(const GroupRule& rule, const Batch& batch) const {
    const auto most = [&](std::uint32_t a, std::uint32_t b) {
      return arch::larger_magnitudes<T>(a, b, rule.is_fp8());
    };
    Elements<std::uint32_t, Heads> largest;
    repeat<Heads>([&](int i) {
      Two<std::uint32_t> words{0, 0};
      repeat<N / 2>([&](int j) {
        words = {most(words.first, batch.packs.at[i].first.at[j]),
                 most(words.second, batch.packs.at[i].second.at[j])};
      });
      const std::uint32_t both = most((words.first & 0xffff) | words.second << 16,
                                      words.first >> 16 | (words.second & 0xffff0000));
      largest.at[i] = has_unit() ? both : 0;
    });
    const std::uint32_t sharing = is_one_group() ? lanes() : steps.groups().width.value() / N;
    reduce_over_lanes(warp, sharing, largest, most);

    const bool is_odd = (lane() & 1) != 0;
    const std::uint32_t group =
        steps.groups().width.divide(is_odd ? unit.second : unit.first).quotient;
    const bool is_first = (lane() & (sharing - 1)) < (is_one_group() ? 1 : 2);
    repeat<Heads>([&](int i) ROPEWALK_INLINED {
      const std::uint32_t word = largest.at[i];
      const std::uint32_t own = is_one_group() ? most(word, word >> 16) : word >> (is_odd ? 16 : 0);
      const auto magnitude = widen<T>(Bits<T, 2>{{own}}).at[0];
      const auto head = steps.grouped_head(batch.row(i), rule);
      const bool stores = i < batch.live && !batch.slot.is_padding();
      const float factor =
          head.set_scale(group, bit_cast<std::uint32_t>(magnitude), stores && is_first);
      const float other = warp.shuffle(factor, warp.lane() ^ (is_one_group() ? 0 : 1));
      if (stores)
        store_unit(head, batch.packs.at[i], {is_odd ? other : factor, is_odd ? factor : other});
    });
  }

  /// Lane l chooses the scale for packs 2l and 2l + 1, and hands it to the lanes that hold them.
  template <class Batch>
  ROPEWALK_FUNCTION void store_any(const GroupRule& rule, const Batch& batch) const {
    const auto most = [](std::uint32_t a, std::uint32_t b) { return larger(a, b); };
    Elements<Two<std::uint32_t>, Heads> of_packs;
    Elements<std::uint32_t, Heads> largest;
    repeat<Heads>([&](int i) {
      of_packs.at[i] = {largest_magnitude(rule, floats(batch.packs.at[i].first)),
                        largest_magnitude(rule, floats(batch.packs.at[i].second))};
      largest.at[i] = has_unit() ? most(of_packs.at[i].first, of_packs.at[i].second) : 0;
    });
    const Divisor& width = steps.groups().width;
    if (!is_one_group()) largest = combine_neighbours(warp, lanes(), steps.units(), of_packs, most);
    reduce_over_lanes(warp, is_one_group() ? lanes() : width.value() / (2 * N), largest, most);

    const std::uint32_t channel = lane() * 2 * N;
    const Division place = width.divide(channel);
    const bool is_first = place.remainder == 0 && channel < steps.units().width();
    repeat<Heads>([&](int i) ROPEWALK_INLINED {
      const auto head = steps.grouped_head(batch.row(i), rule);
      const bool stores = i < batch.live && !batch.slot.is_padding();
      const float own =
          head.set_scale(is_one_group() ? 0 : place.quotient, largest.at[i], stores && is_first);
      Two<float> factors{own, own};
      if (!is_one_group()) {
        factors = {warp.shuffle(own, warp.lane() - lane() + unit.first / (2 * N)),
                   warp.shuffle(own, warp.lane() - lane() + unit.second / (2 * N))};
      }
      if (stores) store_unit(head, batch.packs.at[i], factors);
    });
  }
};

}  // namespace ropewalk::detail
