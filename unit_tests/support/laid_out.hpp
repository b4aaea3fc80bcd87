#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <vector>

#include "support/random.hpp"
#include "support/views.hpp"

namespace ropewalk::test {

using Values = std::vector<double>;

/// Multiples of 1/32 within 4 of 0, which every activation type holds exactly.
inline Values exact_noise(Random& random, std::int64_t count) {
  Values values(count);
  for (double& value : values) value = static_cast<double>(random.between(-127, 127)) / 32;
  return values;
}

/// Values in row-major order, laid out in some other way.
template <class T, int Rank, class Exec>
class LaidOut {
 public:
  using Extents = std::array<std::int64_t, Rank>;
  using View = Kokkos::View<typename detail::Pointers<T, Rank>::type, Kokkos::LayoutStride,
                            typename Exec::memory_space>;

  View view;

  /// Without `random` it is dense. Otherwise axes swap places and have room between their steps,
  /// but mostly the last one stays contiguous and aligned.
  LaidOut(const Values& values, const Extents& extents, Random* random = nullptr) {
    std::vector<std::int64_t> order(Rank);
    std::iota(order.begin(), order.end(), 0);
    const bool is_wild = random != nullptr && random->one_in(8);
    if (random != nullptr) order = random->permutation(is_wild ? Rank : Rank - 1);
    order.resize(Rank, Rank - 1);

    Kokkos::LayoutStride layout;
    std::int64_t size = 1;
    for (int i = Rank - 1; i >= 0; --i) {
      layout.dimension[order[i]] = extents[order[i]];
      layout.stride[order[i]] = size;
      size *= std::max<std::int64_t>(extents[order[i]], 1);
      if (random != nullptr && random->one_in(3)) size += is_wild ? 1 : 8;
    }
    for (int axis = 0; axis < Rank; ++axis) {
      std::vector<std::size_t> longer;
      for (const std::size_t place : places_) {
        for (std::int64_t i = 0; i < extents[axis]; ++i)
          longer.push_back(place + i * layout.stride[axis]);
      }
      places_ = longer;
    }
    Values all(size, kBetween);
    for (std::size_t i = 0; i < places_.size(); ++i) all[places_[i]] = values[i % values.size()];
    memory_ = filled<T*, Exec>(all, size);
    view = View(memory_.data(), layout);
  }

  /// Also expects that nothing between them has changed.
  [[nodiscard]] Values values() const {
    Values all = values_of(memory_);
    Values own;
    for (const std::size_t place : places_) own.push_back(std::exchange(all[place], kBetween));
    EXPECT_EQ(std::count(all.begin(), all.end(), kBetween), std::ssize(all));
    return own;
  }

 private:
  static constexpr double kBetween = 96;

  std::vector<std::size_t> places_{0};
  Dense<T*, Exec> memory_;
};

}  // namespace ropewalk::test
