#pragma once

#include <cstdint>

#include "kernels/gpu/reductions.hpp"
#include "kernels/gpu/thread_order.hpp"
#include "kernels/tensor_steps.hpp"

namespace ropewalk::detail {

/// The norm in the channel mapping. Each lane of a group holds the same
/// unit of `Heads` heads, and every lane of the warp must make the same calls.
template <class V, int Heads, class Warp>
struct LaneNorm {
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
