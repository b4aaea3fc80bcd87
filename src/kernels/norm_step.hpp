#pragma once

#include <type_traits>

#include "kernels/unit.hpp"
#include "ropewalk/detail/steps/norm.hpp"

namespace ropewalk::detail {

/// A tensor's norm, one unit at a time. Adding up the units' squares is left to the mapping.
template <class V>
class NormStep {
  using T = typename V::Element;
  using Int = typename V::Int;
  using Packs = typename V::Packs;
  static constexpr int N = V::kPack;

 public:
  NormStep() = default;

  ROPEWALK_FUNCTION explicit NormStep(const Tensor& tensor)
      : weight_(tensor.norm.weight.as<const void, Int>()),
        epsilon_(static_cast<Real<T>>(tensor.norm.epsilon)),
        inverse_width_(static_cast<Real<T>>(1.0 / tensor.head.width /
                                            (tensor.norm.across_heads ? tensor.heads : 1))),
        is_enabled_(tensor.norm.enabled),
        weight_is_float32_(tensor.norm.weight_is_float32),
        unit_offset_(tensor.norm.unit_offset),
        extension_(maybe<V::kExtends>(Extension{tensor.norm.bias.as<const void, Int>(),
                                                tensor.norm.subtract_mean, tensor.norm.across_heads,
                                                tensor.norm.after_rotation})) {}

  [[nodiscard]] ROPEWALK_FUNCTION bool is_enabled() const { return is_enabled_; }

  [[nodiscard]] ROPEWALK_FUNCTION bool subtracts_mean() const { return extension_.subtract_mean; }
  [[nodiscard]] ROPEWALK_FUNCTION bool has_bias() const { return extension_.bias.data != nullptr; }
  [[nodiscard]] ROPEWALK_FUNCTION bool heads_share_weights() const {
    return weight_.byte_strides[0] == 0;
  }
  [[nodiscard]] ROPEWALK_FUNCTION bool is_across_heads() const { return extension_.across_heads; }
  [[nodiscard]] ROPEWALK_FUNCTION bool follows_rotation() const {
    return extension_.after_rotation;
  }

  /// Those of a norm whose heads share them.
  [[nodiscard]] ROPEWALK_FUNCTION RawReals<T, N> load_weights(const Unit& unit) const {
    return load({weight_.data, {weight_.byte_strides[1]}}, unit);
  }

  [[nodiscard]] ROPEWALK_FUNCTION Two<Reals<T, N>> gains(const RawReals<T, N>& weights) const {
    const auto [first, second] =  // NOLINTNEXTLINE(bugprone-branch-clone): only if T is float.
        weight_is_float32() ? weights.template as<float>() : weights.template as<T>();
    return {gains_of(first, unit_offset_), gains_of(second, unit_offset_)};
  }

  [[nodiscard]] ROPEWALK_FUNCTION Two<Reals<T, N>> gains(const Unit& unit) const {
    return gains(load_weights(unit));
  }

  [[nodiscard]] ROPEWALK_FUNCTION Two<Reals<T, N>> gains(std::uint32_t head,
                                                         const Unit& unit) const {
    return gains(load(weight_[head], unit));
  }

  [[nodiscard]] ROPEWALK_FUNCTION Real<T> inverse_width() const { return inverse_width_; }

  ROPEWALK_FUNCTION static Two<Real<T>> squares_of(const Packs& packs) {
    const auto x = widen<T>(packs);
    return {pairwise_squares(x.first), pairwise_squares(x.second)};
  }

  [[nodiscard]] ROPEWALK_FUNCTION Real<T> factor(Real<T> sum_of_squares) const {
    return inverse_rms(sum_of_squares, inverse_width_, epsilon_);
  }

  /// Any norm, given its statistics.
  [[nodiscard]] ROPEWALK_FUNCTION Packs apply(const Packs& packs, Real<T> mean, Real<T> factor,
                                              std::uint32_t head, const Unit& unit) const {
    const auto x = widen<T>(packs);
    const Elements<std::uint32_t, 2> both{unit.first, unit.second};
    const auto gains = bit_cast<Two<Reals<T, N>>>(gains_at(head, both));
    const auto biases = bit_cast<Two<Reals<T, N>>>(biases_at(head, both));
    return narrow<T>(
        Two<Reals<T, N>>{normalise(x.first, mean, factor, gains.first, biases.first),
                         normalise(x.second, mean, factor, gains.second, biases.second)});
  }

  /// Of the packs that start at some channels.
  template <int Count>
  [[nodiscard]] ROPEWALK_FUNCTION auto gains_at(
      std::uint32_t head, const Elements<std::uint32_t, Count>& channels) const {
    auto gains = reals_at(weight_, head, channels, 1);
    if (unit_offset_) repeat<Count>([&](int i) { gains.at[i] = gains_of(gains.at[i], true); });
    return gains;
  }

  template <int Count>
  [[nodiscard]] ROPEWALK_FUNCTION auto biases_at(
      std::uint32_t head, const Elements<std::uint32_t, Count>& channels) const {
    return reals_at(extension_.bias, head, channels, -Real<T>{0});
  }

 private:
  using Weights = StridedView<const void, 1, Int>;

  struct Extension {
    StridedView<const void, 2, Int> bias;
    bool subtract_mean;
    bool across_heads;
    bool after_rotation;
  };

  [[nodiscard]] ROPEWALK_FUNCTION bool weight_is_float32() const {
    return std::is_same_v<T, float> || weight_is_float32_;
  }

  template <int Count>
  [[nodiscard]] ROPEWALK_FUNCTION auto reals_at(const StridedView<const void, 2, Int>& all,
                                                std::uint32_t head,
                                                const Elements<std::uint32_t, Count>& channels,
                                                Real<T> if_absent) const {
    Elements<Reals<T, N>, Count> reals;
    const auto read = [&]<class E>(E /*stored*/) ROPEWALK_INLINED {
      const auto row = all[head].template as<const E, Int, (N > 1)>();
      repeat<Count>([&](int i) {
        reals.at[i] = convert<Real<T>>(widen<E>(load_read_only<N>(row.from(channels.at[i]))));
      });
    };
    if (ROPEWALK_RARELY(all.data == nullptr)) {
      repeat<Count>([&](int i) { reals.at[i] = broadcast<N>(if_absent); });
    } else if (weight_is_float32()) {  // NOLINT(bugprone-branch-clone): only if T is float.
      read(float{});
    } else {
      read(T{});
    }
    return reals;
  }

  [[nodiscard]] ROPEWALK_FUNCTION RawReals<T, N> load(const Weights& row, const Unit& unit) const {
    RawReals<T, N> weights;
    if (weight_is_float32()) {  // NOLINT(bugprone-branch-clone): only if T is float.
      weights.keep(load_as<float>(row, unit));
    } else {
      weights.keep(load_as<T>(row, unit));
    }
    return weights;
  }

  template <class E>
  ROPEWALK_FUNCTION static Two<Bits<E, N>> load_as(const Weights& row, const Unit& unit) {
    const auto view = row.template as<const E, Int, (N > 1)>();
    const auto absent = narrow<E>(broadcast<N>(Real<E>{1}));
    if (ROPEWALK_RARELY(view.data == nullptr)) return {absent, absent};
    return {load_read_only<N>(view.from(unit.first)), load_read_only<N>(view.from(unit.second))};
  }

  StridedView<const void, 2, Int> weight_;
  Real<T> epsilon_;
  Real<T> inverse_width_;
  bool is_enabled_;
  bool weight_is_float32_;
  bool unit_offset_;
  Maybe<V::kExtends, Extension> extension_;
};

}  // namespace ropewalk::detail
