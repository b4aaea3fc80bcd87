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
        inverse_width_(static_cast<Real<T>>(1.0 / tensor.head.width)),
        is_enabled_(tensor.norm.enabled),
        weight_is_float32_(tensor.norm.weight_is_float32),
        unit_offset_(tensor.norm.unit_offset) {}

  [[nodiscard]] ROPEWALK_FUNCTION bool is_enabled() const { return is_enabled_; }

  [[nodiscard]] ROPEWALK_FUNCTION RawReals<T, N> load_weights(const Unit& unit) const {
    RawReals<T, N> weights;
    if (weight_is_float32()) {  // NOLINT(bugprone-branch-clone): only if T is float.
      weights.keep(load_weights_as<float>(unit));
    } else {
      weights.keep(load_weights_as<T>(unit));
    }
    return weights;
  }

  [[nodiscard]] ROPEWALK_FUNCTION Two<Reals<T, N>> gains(const RawReals<T, N>& weights) const {
    const auto [first, second] =  // NOLINTNEXTLINE(bugprone-branch-clone): only if T is float.
        weight_is_float32() ? weights.template as<float>() : weights.template as<T>();
    return {gains_of(first, unit_offset_), gains_of(second, unit_offset_)};
  }

  [[nodiscard]] ROPEWALK_FUNCTION Two<Reals<T, N>> gains(const Unit& unit) const {
    return gains(load_weights(unit));
  }

  ROPEWALK_FUNCTION static Two<Real<T>> squares_of(const Packs& packs) {
    const auto x = widen<T>(packs);
    return {pairwise_squares(x.first), pairwise_squares(x.second)};
  }

  [[nodiscard]] ROPEWALK_FUNCTION Real<T> factor(Real<T> sum_of_squares) const {
    return inverse_rms(sum_of_squares, inverse_width_, epsilon_);
  }

 private:
  [[nodiscard]] ROPEWALK_FUNCTION bool weight_is_float32() const {
    return std::is_same_v<T, float> || weight_is_float32_;
  }

  template <class E>
  [[nodiscard]] ROPEWALK_FUNCTION Two<Bits<E, N>> load_weights_as(const Unit& unit) const {
    const auto view = weight_.template as<const E, Int, (N > 1)>();
    const auto ones = narrow<E>(broadcast<N>(Real<E>{1}));
    if (ROPEWALK_RARELY(view.data == nullptr)) return {ones, ones};
    return {load_read_only<N>(view.from(unit.first)), load_read_only<N>(view.from(unit.second))};
  }

  StridedView<const void, 1, Int> weight_;
  Real<T> epsilon_;
  Real<T> inverse_width_;
  bool is_enabled_;
  bool weight_is_float32_;
  bool unit_offset_;
};

}  // namespace ropewalk::detail
