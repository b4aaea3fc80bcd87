#pragma once

#include <cstdint>

#include "kernels/gpu/reductions.hpp"
#include "kernels/gpu/thread_order.hpp"
#include "kernels/tensor_steps.hpp"

namespace ropewalk::detail {

/// The steps that need a whole head, for the channel mapping. Each lane of a group holds the same
/// unit of `Heads` heads, and every lane of the warp must make the same calls.
template <class V, int Heads, class Warp>
struct LaneSteps {
  using T = typename V::Element;
  static constexpr int N = V::kPack;

  const TensorSteps<V>& steps;
  const Warp& warp;
  const Share& share;
  const Unit& unit;

  template <class Batch>
  ROPEWALK_FUNCTION void normalise(const RawReals<T, N>& weights, Batch& batch) const {
    Elements<Two<Real<T>>, Heads> squares;
    repeat<Heads>([&](int i) { squares.at[i] = NormStep<V>::squares_of(batch.packs.at[i]); });
    auto factors = sum_over_packs(warp, lanes(), steps.units(), squares);
    repeat<Heads>([&](int i) { factors.at[i] = steps.norm().factor(factors.at[i]); });
    const auto gains = steps.norm().gains(weights);
    repeat<Heads>([&](int i) {
      batch.packs.at[i] = normalised<T, N>(batch.packs.at[i], factors.at[i], gains);
    });
  }

  /// Also with a mean, a bias, or weights for each head.
  template <class Batch>
  ROPEWALK_FUNCTION void normalise_in_any_way(Batch& batch) const {
    Elements<Real<T>, Heads> means{};
    if (steps.norm().subtracts_mean()) {
      means = sums_of(batch, [](int /*head*/, const Reals<T, N>& x) { return pairwise_total(x); });
      repeat<Heads>([&](int i) { means.at[i] = mean_of(means.at[i], steps.units().width()); });
    }
    const auto squares = sums_of(batch, [&](int i, const Reals<T, N>& x) {
      return pairwise_squares(centred(x, means.at[i]));
    });
    repeat<Heads>([&](int i) {
      batch.packs.at[i] = steps.norm().apply(
          batch.packs.at[i], means.at[i], steps.norm().factor(squares.at[i]), batch.head[i], unit);
    });
  }

  /// Lane l chooses the scale for packs 2l and 2l + 1, and hands it to the lanes that hold them.
  template <class Batch>
  ROPEWALK_FUNCTION void store_groups(const Batch& batch) const {
    const auto& groups = steps.groups();
    const auto floats = [](const Bits<T, N>& bits) { return convert<float>(widen<T>(bits)); };
    Elements<Two<std::uint32_t>, Heads> of_packs;
    repeat<Heads>([&](int i) {
      of_packs.at[i] = {largest_magnitude(groups.rule, floats(batch.packs.at[i].first)),
                        largest_magnitude(groups.rule, floats(batch.packs.at[i].second))};
    });

    const auto most = [](std::uint32_t a, std::uint32_t b) { return larger(a, b); };
    const std::uint32_t lane = warp.lane() & (lanes() - 1);
    const bool is_one_group = groups.width.value() == steps.units().width();
    Elements<std::uint32_t, Heads> largest{};
    // A lane without a unit may have read one that was already stored in place.
    if (lane < steps.units().count()) {
      repeat<Heads>(
          [&](int i) { largest.at[i] = most(of_packs.at[i].first, of_packs.at[i].second); });
    }
    if (!is_one_group) largest = combine_neighbours(warp, lanes(), steps.units(), of_packs, most);
    reduce_over_lanes(warp, is_one_group ? lanes() : groups.width.value() / (2 * N), largest, most);

    const std::uint32_t channel = lane * 2 * N;
    const auto [group, within] = groups.width.divide(channel);
    const bool is_first = within == 0 && channel < steps.units().width();
    repeat<Heads>([&](int i) {
      const auto head = steps.grouped_head(batch.row(i));
      const bool stores = i < batch.live && !batch.slot.is_padding();
      const float own = head.set_scale(is_one_group ? 0 : group, largest.at[i], stores && is_first);
      Two<float> scales{own, own};
      if (!is_one_group) {
        scales = {warp.shuffle(own, warp.lane() - lane + unit.first / (2 * N)),
                  warp.shuffle(own, warp.lane() - lane + unit.second / (2 * N))};
      }
      if (!stores) return;
      head.template store<N>(unit.first, floats(batch.packs.at[i].first), scales.first);
      head.template store<N>(unit.second, floats(batch.packs.at[i].second), scales.second);
    });
  }

 private:
  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t lanes() const { return share.lanes.value(); }

  /// For each head i, the sum of term(i, pack) over its packs.
  template <class Batch, class Term>
  ROPEWALK_FUNCTION Elements<Real<T>, Heads> sums_of(const Batch& batch, const Term& term) const {
    Elements<Two<Real<T>>, Heads> of_packs;
    repeat<Heads>([&](int i) {
      const auto x = widen<T>(batch.packs.at[i]);
      of_packs.at[i] = {term(i, x.first), term(i, x.second)};
    });
    return sum_over_packs(warp, lanes(), steps.units(), of_packs);
  }
};

}  // namespace ropewalk::detail
