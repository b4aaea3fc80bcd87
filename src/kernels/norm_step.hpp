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
        inverse_width_(static_cast<Real<T>>(1 / channels_in_mean(tensor))),
        is_enabled_(tensor.norm.enabled),
        weight_is_float32_(tensor.norm.weight_is_float32),
        unit_offset_(tensor.norm.unit_offset),
        extension_(maybe<V::kExtends>(extension_of(tensor.norm))) {}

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

  // Of a norm across heads that are divided among ranks.
  [[nodiscard]] ROPEWALK_FUNCTION bool reads_sums() const { return extension_.reads_sums; }
  [[nodiscard]] ROPEWALK_FUNCTION bool writes_sums() const { return extension_.writes_sums; }
  [[nodiscard]] ROPEWALK_FUNCTION Real<T>* sum_of(Int token) const {
    return extension_.sums.from(token).data;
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
    const auto row = weight_[head];
    const auto read = [&]<class E>(E /*stored*/) ROPEWALK_INLINED {
      const auto [first, second] =
          bit_cast<Two<Bits<E, N>>>(load_as<E, 2>(row, {unit.first, unit.second}, 1));
      return Two<Reals<T, N>>{convert<Real<T>>(widen<E>(first)),
                              convert<Real<T>>(widen<E>(second))};
    };
    // NOLINTNEXTLINE(bugprone-branch-clone): only if T is float.
    const auto weights = weight_is_float32() ? read(float{}) : read(T{});
    if (!unit_offset_) return weights;
    return {gains_of(weights.first, true), gains_of(weights.second, true)};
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
    const auto applied = [&](const Reals<T, N>& values, std::uint32_t channel) ROPEWALK_INLINED {
      return normalise(values, mean, factor, gains_at(head, channel), biases_at(head, channel));
    };
    return {narrow<T>(applied(x.first, unit.first)), narrow<T>(applied(x.second, unit.second))};
  }

  /// Of the pack that starts at `channel`.
  [[nodiscard]] ROPEWALK_FUNCTION Reals<T, N> gains_at(std::uint32_t head,
                                                       std::uint32_t channel) const {
    const auto weights = reals_at(weight_[head], channel, 1);
    return unit_offset_ ? gains_of(weights, true) : weights;
  }

  [[nodiscard]] ROPEWALK_FUNCTION Reals<T, N> biases_at(std::uint32_t head,
                                                        std::uint32_t channel) const {
    return reals_at(extension_.bias[head], channel, -0.0F);
  }

 private:
  using Weights = StridedView<const void, 1, Int>;

  struct Extension {
    StridedView<const void, 2, Int> bias;
    bool subtract_mean;
    bool across_heads;
    bool after_rotation;
    bool reads_sums;
    bool writes_sums;
    StridedView<Real<T>, 1, Int> sums;
  };

  ROPEWALK_FUNCTION static Extension extension_of(const Norm& norm) {
    return {norm.bias.as<const void, Int>(),
            norm.subtract_mean,
            norm.across_heads,
            norm.after_rotation,
            norm.total_width != 0,
            norm.writes_sums,
            norm.sums.as<Real<T>, Int>()};
  }

  ROPEWALK_FUNCTION static double channels_in_mean(const Tensor& tensor) {
    if (tensor.norm.total_width != 0) return static_cast<double>(tensor.norm.total_width);
    return static_cast<double>(tensor.head.width) * (tensor.norm.across_heads ? tensor.heads : 1);
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool weight_is_float32() const {
    return std::is_same_v<T, float> || weight_is_float32_;
  }

  [[nodiscard]] ROPEWALK_FUNCTION Reals<T, N> reals_at(const Weights& row, std::uint32_t channel,
                                                       float if_absent) const {
    const auto read = [&]<class E>(E /*stored*/) ROPEWALK_INLINED {
      return convert<Real<T>>(widen<E>(load_as<E, 1>(row, {channel}, if_absent).at[0]));
    };
    // NOLINTNEXTLINE(bugprone-branch-clone): only if T is float.
    return weight_is_float32() ? read(float{}) : read(T{});
  }

  [[nodiscard]] ROPEWALK_FUNCTION RawReals<T, N> load(const Weights& row, const Unit& unit) const {
    RawReals<T, N> weights;
    const auto keep = [&]<class E>(E /*stored*/) ROPEWALK_INLINED {
      weights.keep(bit_cast<Two<Bits<E, N>>>(load_as<E, 2>(row, {unit.first, unit.second}, 1)));
    };
    // NOLINTNEXTLINE(bugprone-branch-clone): only if T is float.
    weight_is_float32() ? keep(float{}) : keep(T{});
    return weights;
  }

  /// The packs that start at some channels. A View without data has strides of 0.
  template <class E, int Count>
  ROPEWALK_FUNCTION static auto load_as(const Weights& row,
                                        const Elements<std::uint32_t, Count>& channels,
                                        float if_absent) {
    const auto view = row.template as<const E, Int, (N > 1)>();
    Elements<Bits<E, N>, Count> packs;
    if (ROPEWALK_RARELY(view.data == nullptr)) {
      repeat<Count>([&](int i) { packs.at[i] = narrow<E>(broadcast<N>(Real<E>{if_absent})); });
    } else {
      repeat<Count>([&](int i) { packs.at[i] = load_read_only<N>(view.from(channels.at[i])); });
    }
    return packs;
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
