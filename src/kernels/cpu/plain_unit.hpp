#pragma once

#include <cstdint>

#include "ropewalk/detail/steps/norm.hpp"
#include "ropewalk/detail/steps/rotate.hpp"

namespace ropewalk::detail {

/// One unit of a plain head in a CPU's registers, which hold N floats each.
template <class T, int N>
class PlainUnit {
 public:
  static constexpr int kPack = N;

  /// The unit's gains, or its cosines and sines.
  using Factors = Two<Reals<T, N>>;

  /// of_unit(i) has those of unit i, in packs of N.
  template <class OfUnit>
  ROPEWALK_FUNCTION static Factors factors(std::uint32_t index, bool /*are_interleaved_turns*/,
                                           const OfUnit& of_unit) {
    return of_unit(index);
  }

  ROPEWALK_FUNCTION explicit PlainUnit(const Two<Bits<T, N>>& packs) : packs_(packs) {}

  ROPEWALK_FUNCTION void normalise(Real<T> factor, const Factors& gains) {
    packs_ = normalised<T, N>(packs_, factor, gains);
  }

  [[nodiscard]] ROPEWALK_FUNCTION auto rotated(const Factors& turn, bool interleaved) const {
    return rotate<T, N>(packs_, turn, interleaved);
  }

  [[nodiscard]] ROPEWALK_FUNCTION auto unrotated() const { return packs_; }

 private:
  Two<Bits<T, N>> packs_;
};

/// A shift and a mask widen a pack of bfloat16 into its even and its odd channels. That takes half
/// the time of keeping them in order.
template <int N>
class PlainUnit<bfloat16, N> {
  using Floats = Pack<float, N>;
  using Words = Bits<bfloat16, 2 * N>;

 public:
  static constexpr int kPack = 2 * N;
  using Factors = Two<Two<Floats>>;

  template <class OfUnit>
  ROPEWALK_FUNCTION static Factors factors(std::uint32_t index, bool are_interleaved_turns,
                                           const OfUnit& of_unit) {
    const auto regroup = [&](const Floats& x, const Floats& y) {
      // Rounding would carry away a NaN's low payload, which no bfloat16 has.
      const Two<Floats> both{with_plain_nans(x), with_plain_nans(y)};
      return are_interleaved_turns ? Permute<float, N>::template unzip<N / 2>(both)
                                   : Permute<float, N>::unzip(both);
    };
    const Two<Floats> lower = of_unit(2 * index);
    const Two<Floats> upper = of_unit(2 * index + 1);
    return {regroup(lower.first, upper.first), regroup(lower.second, upper.second)};
  }

  ROPEWALK_FUNCTION explicit PlainUnit(const Two<Words>& packs)
      : first_(parted(packs.first)), second_(parted(packs.second)) {}

  ROPEWALK_FUNCTION void normalise(float factor, const Factors& gains) {
    const auto apply = [&](const Floats& x, const Floats& gain) {
      return bit_cast<Floats>(rounded(detail::normalise(x, factor, gain)).at & kUpperHalf);
    };
    first_ = {apply(first_.first, gains.first.first), apply(first_.second, gains.first.second)};
    second_ = {apply(second_.first, gains.second.first),
               apply(second_.second, gains.second.second)};
  }

  [[nodiscard]] ROPEWALK_FUNCTION Two<Words> rotated(const Factors& turn, bool interleaved) const {
    const auto& [cos, sin] = turn;
    if (interleaved) {
      return {joined(rotate_partners(first_, {cos.first, sin.first})),
              joined(rotate_partners(second_, {cos.second, sin.second}))};
    }
    const auto even =
        rotate_partners<Floats>({first_.first, second_.first}, {cos.first, sin.first});
    const auto odd =
        rotate_partners<Floats>({first_.second, second_.second}, {cos.second, sin.second});
    return {joined({even.first, odd.first}), joined({even.second, odd.second})};
  }

  [[nodiscard]] ROPEWALK_FUNCTION Two<Words> unrotated() const {
    const auto join = [](const Two<Floats>& x) {
      return Words{bit_cast<Words>(x.first).at >> 16 | bit_cast<Words>(x.second).at};
    };
    return {join(first_), join(second_)};
  }

 private:
  static constexpr std::uint32_t kUpperHalf = 0xffff0000U;

  ROPEWALK_FUNCTION static Two<Floats> parted(const Words& words) {
    return {bit_cast<Floats>(words.at << 16), bit_cast<Floats>(words.at & kUpperHalf)};
  }

  ROPEWALK_FUNCTION static Words rounded(const Floats& x) {
    return round_upper_halves(bit_cast<Words>(x));
  }

  ROPEWALK_FUNCTION static Words joined(const Two<Floats>& x) {
    return {rounded(x.first).at >> 16 | (rounded(x.second).at & kUpperHalf)};
  }

  Two<Floats> first_;
  Two<Floats> second_;
};

}  // namespace ropewalk::detail
