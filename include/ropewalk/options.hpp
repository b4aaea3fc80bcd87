#pragma once

#include <cstdint>
#include <optional>

#include "ropewalk/detail/allocations.hpp"
#include "ropewalk/detail/array.hpp"
#include "ropewalk/overlap.hpp"
#include "ropewalk/pairing.hpp"
#include "ropewalk/status.hpp"

namespace ropewalk {

/// Shares a View of [head_size] or [heads, head_size], in float32 or the activation type.
class NormWeight {
 public:
  NormWeight() = default;

  template <class View, class = typename View::memory_space>
  NormWeight(const View& weight)
      : description_(detail::ViewAdapter<View>::describe(weight)),
        allocations_(detail::allocations_of(weight)) {
    static_assert(detail::ViewAdapter<View>::kRank == 1 || detail::ViewAdapter<View>::kRank == 2,
                  "ropewalk: a norm's weight must be [head_size] or [heads, head_size]");
  }

 private:
  friend struct detail::Access;
  detail::Array description_;
  detail::Allocations<1> allocations_;
};

/// Shares a View of [tokens], in float32, or in double for activations of double.
class NormSums {
 public:
  NormSums() = default;

  template <class View, class = typename View::memory_space>
  NormSums(const View& sums)
      : description_(detail::ViewAdapter<View>::describe(sums)),
        allocations_(detail::allocations_of(sums)) {
    static_assert(detail::ViewAdapter<View>::kRank == 1, "ropewalk: sums must be [tokens]");
  }

 private:
  friend struct detail::Access;
  detail::Array description_;
  detail::Allocations<1> allocations_;
};

/// RMSNorm over the channels of each head: x * weight / sqrt(mean(x^2) + epsilon).
struct RmsNorm {
  NormWeight weight{};  ///< 1 if it is left out.
  double epsilon = 1e-6;
  bool unit_offset = false;    ///< Multiply by 1 + weight, as Gemma does.
  bool subtract_mean = false;  ///< From x first, which makes this a LayerNorm.
  NormWeight bias{};           ///< Added last. It has the weight's type.
  bool across_heads = false;   ///< One mean for all heads, whose weight is [heads * head_size].
  bool after_rotation = false;

  /// For a norm across heads that are divided among ranks: the results of sum_squares, added over
  /// the ranks, and how many channels of a token all the ranks have together.
  NormSums sums{};
  std::int64_t total_width = 0;
};

/// Multiplies q by 1 + beta * ln(1 + floor((position + offset) / interval)), as its last step.
struct PositionScale {
  double beta = 0.1;
  std::int64_t interval = 8192;
  std::int64_t offset = 0;
};

/// Options of every call that rotates.
struct RopeOptions {
  std::optional<Pairing> pairing{};  ///< By default the frequencies' own, or else half_split.
  std::int64_t rotary_offset = 0;    ///< The first rotated channel of a head.
  bool inverse = false;              ///< Turn the other way.
  std::optional<RmsNorm> q_norm{};
  std::optional<RmsNorm> k_norm{};
  bool store_k = true;  ///< When false, a fused write sends the rotated k to the cache only.
  Status* status = nullptr;
  Overlap overlap = kDefaultOverlap;
  std::optional<RmsNorm> v_norm{};  ///< On v's way to the cache or to its output.
  std::optional<PositionScale> position_scale{};
  bool rotate_q = true;  ///< When false, q may have any width, as MLA's compressed q has.

  /// The block of a Hadamard transform that follows the rotation. With a cache, it is the keys'.
  std::int64_t hadamard = 0;
};

/// Options of the calls that only move rows to or from a cache.
struct CacheOptions {
  Status* status = nullptr;
  Overlap overlap = kDefaultOverlap;
};

/// Options of the calls that have no indices, such as a norm alone.
struct LaunchOptions {
  Overlap overlap = kDefaultOverlap;
};

}  // namespace ropewalk
