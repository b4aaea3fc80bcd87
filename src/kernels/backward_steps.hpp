#pragma once

#include <cstdint>

#include "kernels/norm_slopes.hpp"
#include "kernels/partial_sums.hpp"
#include "kernels/tensor_steps.hpp"
#include "plan/backward.hpp"

namespace ropewalk::detail {

/// The backward pass of q or k. `Lanes` share a vector, and have lane(), count() and sum(values),
/// which all must call.
template <class V>
struct BackwardSteps {
  using T = typename V::Element;
  using E = Real<T>;
  using Int = typename V::Int;
  static constexpr int N = V::kPack;
  using Values = Two<Pack<E, N>>;

  static constexpr int kSums = V::kExtends ? 3 : 2;

  /// Sums over a vector of x^2, u x and u, still in packs.
  struct Moments {
    Elements<Pack<E, N>, kSums> packs{};

    ROPEWALK_FUNCTION void add(const Pack<E, N>& x, const Pack<E, N>& u) {
      packs.at[0] = multiply_add(x, x, packs.at[0]);
      packs.at[1] = multiply_add(u, x, packs.at[1]);
      if constexpr (V::kExtends) packs.at[2] = packs.at[2] + u;
    }

    ROPEWALK_FUNCTION void add(const Unit& unit, const Values& x, const Values& u) {
      add(x.first, u.first);
      if (V::kHasPlainHeads || unit.second != unit.first) add(x.second, u.second);
    }
  };

  /// The same in blocks, whose sums are added in double. So the error does not grow with the
  /// vector.
  class LongMoments {
   public:
    ROPEWALK_FUNCTION void add(const Unit& unit, const Values& x, const Values& u) {
      block_.add(unit, x, u);
      if (++units_ % kUnitsOfABlock != 0) return;
      repeat<kSums>([&](int i) { earlier_.at[i] += sum_by_halves(block_.packs.at[i]); });
      block_ = {};
    }

    [[nodiscard]] ROPEWALK_FUNCTION Moments total() const {
      Moments all;
      repeat<kSums>([&](int i) {
        const auto sum = static_cast<E>(earlier_.at[i] + sum_by_halves(block_.packs.at[i]));
        all.packs.at[i] = generate<E, N>([&](int j) { return j == 0 ? sum : 0; });
      });
      return all;
    }

   private:
    static constexpr std::uint32_t kUnitsOfABlock = 16;

    Moments block_;
    Elements<double, kSums> earlier_{};
    std::uint32_t units_ = 0;
  };

  TensorSteps<V> gradient;
  TensorSteps<V> input;  ///< Without a norm it is not needed, but can still be read.
  PartialSums<E, N> weight_sums;
  PartialSums<E, N> bias_sums;
  Divisor units;
  std::uint32_t heads_in_a_vector;
  std::uint32_t vectors;

  BackwardSteps() = default;

  ROPEWALK_FUNCTION BackwardSteps(const Backward& backward, int part)
      : gradient(backward.gradient(part)),
        input(gradient.is_normalised() ? backward.input(part) : backward.gradient(part)),
        weight_sums(backward.weight_and_bias[part].first, backward.gradient(part)),
        bias_sums(backward.weight_and_bias[part].second, backward.gradient(part)),
        units(backward.units[part]),
        heads_in_a_vector(backward.heads_in_a_vector(part)),
        vectors(backward.vectors(part)) {}

  ROPEWALK_FUNCTION static Values product(const Values& a, const Values& b) {
    return {a.first * b.first, a.second * b.second};
  }

  ROPEWALK_FUNCTION static Values sum(const Values& a, const Values& b) {
    return {a.first + b.first, a.second + b.second};
  }

  /// For lanes that hold a whole vector, a unit each.
  template <class Lanes>
  [[nodiscard]] ROPEWALK_FUNCTION Values centred_in_vector(const Lanes& lanes, const Unit& unit,
                                                           const Values& x, bool has_terms) const {
    if (!gradient.norm().subtracts_mean()) return x;
    const auto own = unit.second != unit.first ? x.first + x.second : x.first;
    Elements<E, 1> total{has_terms ? sum_by_halves(own) : 0};
    lanes.sum(total);
    const E mean = total.at[0] * gradient.norm().inverse_width();
    return {centred(x.first, mean), centred(x.second, mean)};
  }

  template <class Lanes>
  [[nodiscard]] ROPEWALK_FUNCTION NormSlopes<E> slopes_of(const Lanes& lanes,
                                                          const Moments& moments,
                                                          bool has_terms = true) const {
    Elements<E, kSums> sums;
    repeat<kSums>([&](int i) { sums.at[i] = has_terms ? sum_by_halves(moments.packs.at[i]) : 0; });
    lanes.sum(sums);
    const E inverse_width = gradient.norm().inverse_width();
    const E factor = gradient.norm().factor(sums.at[0]);
    NormSlopes<E> slopes{factor, sums.at[1] * inverse_width * factor * factor, 0};
    if constexpr (V::kExtends) {
      if (gradient.norm().subtracts_mean()) slopes.mean = sums.at[2] * inverse_width;
    }
    return slopes;
  }

  ROPEWALK_FUNCTION void store(const Row<Int>& row, const Unit& unit, const Values& values) const {
    gradient.store(row, kToTarget, unit, narrow<T>(values), 1);
  }

  /// Zeroes a vector's partial sums in one row. Each lane takes the channels that it will add to.
  template <class Lanes>
  ROPEWALK_FUNCTION void clear(const Lanes& lanes, bool interleaved, std::int64_t sums_row,
                               std::uint32_t vector) const {
    for_each_unit(lanes, interleaved, vector, [&](std::uint32_t head, const Unit& unit) {
      weight_sums.set(sums_row, head, unit, Values{});
      bias_sums.set(sums_row, head, unit, Values{});
    });
  }

  /// Any norm on any vector, which is read once for each pass. Lanes that are not live only help
  /// with the sums.
  template <class Lanes, class Angles, class Position>
  ROPEWALK_FUNCTION void run(const Lanes& lanes, const Angles& angles, const Position& position,
                             Int token, std::int64_t sums_row, std::uint32_t vector,
                             bool is_live) const {
    const auto& norm = gradient.norm();
    const bool is_normalised = gradient.is_normalised();
    E mean = 0;
    // Calls body(row, unit, x, dy, finish), where finish(dx) takes dx through any rotation.
    const auto pass = [&](const auto& body) {
      if (!is_live) return;
      for_each_unit(lanes, angles.interleaved, vector, [&](std::uint32_t head, const Unit& unit) {
        const Row<Int> row{token, head, {}};
        Turn<T, N> back{};
        if (unit.rotates) back = angles.turn(angles.fetch(position, unit));
        const auto turned = [&](bool is_its_place, const Values& values, const Turn<T, N>& turn) {
          return is_its_place && unit.rotates ? rotate_reals(values, turn, angles.interleaved)
                                              : values;
        };
        const bool follows = norm.follows_rotation();
        const Values dy = turned(!follows, widen<T>(gradient.load(row, unit)), back);
        Values x{};
        if (is_normalised)
          x = turned(follows, widen<T>(input.load(row, unit)), {back.first, -back.second});
        body(row, unit, Values{centred(x.first, mean), centred(x.second, mean)}, dy,
             [&](const Values& dx) { store(row, unit, turned(follows, dx, back)); });
      });
    };

    // A LayerNorm first finds the mean of x, by a pass in which x stands for u.
    NormSlopes<E> slopes{};
    ROPEWALK_NO_UNROLL
    for (int left = !is_normalised ? 0 : (norm.subtracts_mean() ? 2 : 1); left > 0; --left) {
      LongMoments moments;
      pass([&](const Row<Int>& row, const Unit& unit, const Values& x, const Values& dy,
               const auto&) {
        moments.add(unit, x, left == 2 ? x : product(dy, norm.gains(row.head, unit)));
      });
      slopes = slopes_of(lanes, moments.total());
      if (left == 2) mean = slopes.mean;
    }
    pass([&](const Row<Int>& row, const Unit& unit, const Values& x, const Values& dy,
             const auto& finish) {
      finish(is_normalised ? slopes.of_input(x, product(dy, norm.gains(row.head, unit))) : dy);
      weight_sums.update(sums_row, row.head, unit,
                         [&](const Values& sums) { return slopes.of_weight(x, dy, sums); });
      bias_sums.update(sums_row, row.head, unit, [&](const Values& sums) { return sum(sums, dy); });
    });
  }

 private:
  template <class Lanes, class Body>
  ROPEWALK_FUNCTION void for_each_unit(const Lanes& lanes, bool interleaved, std::uint32_t vector,
                                       const Body& body) const {
    ROPEWALK_NO_UNROLL
    for (std::uint32_t i = lanes.lane(); i < heads_in_a_vector * units.value();
         i += lanes.count()) {
      const auto [head, index] = units.divide(i);
      body(vector + head, gradient.units().at(index, interleaved));
    }
  }
};

}  // namespace ropewalk::detail
