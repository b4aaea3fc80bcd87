#pragma once

#include <cmath>
#include <cstdint>

#include "ropewalk/detail/convert.hpp"

// The RMS norm. The order in which squares are added depends on the head's width alone, never on
// the pack or on how threads share the head, so a head has the same bits in every call.
namespace ropewalk::detail {

// Blocks of this many channels are summed separately, and their sums are added in double. So the
// error does not grow with the width.
inline constexpr std::uint32_t kNormBlock = 512;

// Within a block, a GPU adds pairwise: neighbouring channels first, then neighbouring sums.
template <class E, int N>
ROPEWALK_FUNCTION E pairwise_squares(const Pack<E, N>& x) {
  if constexpr (N == 2) {
    return std::fma(x.at[1], x.at[1], x.at[0] * x.at[0]);
  } else {
    const auto [low, high] = Permute<E, N / 2>::split(x);
    return pairwise_squares(low) + pairwise_squares(high);
  }
}

/// term(first) + ... + term(end - 1), pairwise. There is at least one term, and at most `Most`.
template <std::uint32_t Most, class Term>
ROPEWALK_FUNCTION auto pairwise_sum(std::uint32_t first, std::uint32_t end, const Term& term) {
  if constexpr (Most == 1) {
    return term(first);
  } else if constexpr (Most <= 4) {
    const auto low = pairwise_sum<Most / 2>(first, end, term);
    return first + Most / 2 < end ? low + pairwise_sum<Most / 2>(first + Most / 2, end, term) : low;
  } else {
    decltype(term(first)) sum = 0;
    ROPEWALK_NO_UNROLL
    for (std::uint32_t half = first; half < end && half < first + Most; half += Most / 2) {
      sum += pairwise_sum<Most / 2>(half, end, term);
    }
    return sum;
  }
}

/// For the channels from `first` up to `end` of one block. load(c) gives the N channels from c on.
template <int N, class Load>
ROPEWALK_FUNCTION auto pairwise_squares(std::uint32_t first, std::uint32_t end, const Load& load) {
  if constexpr (N == 1) {
    return pairwise_sum<kNormBlock / 2>(first / 2, (end + 1) / 2, [&](std::uint32_t i) {
      const auto x = load(2 * i).at[0];
      return pairwise_squares(generate<std::remove_const_t<decltype(x)>, 2>(
          [&](int j) { return j == 0 ? x : (2 * i + 1 < end ? load(2 * i + 1).at[0] : 0); }));
    });
  } else {
    return pairwise_sum<kNormBlock / N>(
        first / N, end / N, [&](std::uint32_t i) { return pairwise_squares(load(i * N)); });
  }
}

// A CPU adds down the columns of a block that is folded into lines of 64 bytes, whatever its own
// vectors' width, and then across them.
template <class E>
inline constexpr int kColumns = 64 / sizeof(E);

template <class E, int N>
ROPEWALK_FUNCTION E sum_by_halves(const Pack<E, N>& x) {
  if constexpr (N == 1) {
    return x.at[0];
  } else {
    const auto [low, high] = Permute<E, N / 2>::split(x);
    return sum_by_halves(low + high);
  }
}

/// Element i is sum_by_halves(pack_of(i)), for `Count` packs from `first` on. They share each
/// addition, so with fewer than N packs, a sum is left in N / Count parts.
template <class E, int N, int Count = N, class PackOf>
ROPEWALK_FUNCTION Pack<E, N> sums_by_halves(const PackOf& pack_of, int first = 0) {
  if constexpr (Count == 1) {
    return pack_of(first);
  } else {
    const auto [low, high] = Permute<E, N>::template unzip<N / Count>(
        {sums_by_halves<E, N, Count / 2>(pack_of, first),
         sums_by_halves<E, N, Count / 2>(pack_of, first + Count / 2)});
    return low + high;
  }
}

/// For the channels from `first` up to `end` of one block, and still to be summed by halves.
/// load(c) gives the N channels from c on.
template <class E, int N, class Load>
ROPEWALK_FUNCTION Pack<E, N> columnwise_squares(std::uint32_t first, std::uint32_t end,
                                                const Load& load) {
  constexpr int packs = kColumns<E> / N;
  Elements<Pack<E, N>, packs> sums{};
  const auto add_two_lines = [&](std::uint32_t line, const auto& load_or_zero) {
    for (int i = 0; i < packs; ++i) {
      const auto upper = load_or_zero(line + i * N);
      const auto lower = load_or_zero(line + i * N + kColumns<E>);
      sums.at[i] = sums.at[i] + multiply_add(lower, lower, upper * upper);
    }
  };
  const std::uint32_t rest = end - end % (2 * kColumns<E>);
  for (std::uint32_t line = first; line < rest; line += 2 * kColumns<E>) add_two_lines(line, load);
  if (ROPEWALK_RARELY(rest < end)) {
    add_two_lines(
        rest, [&](std::uint32_t channel) { return channel < end ? load(channel) : Pack<E, N>{}; });
  }
  for (int half = packs / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) sums.at[i] = sums.at[i] + sums.at[i + half];
  }
  return sums.at[0];
}

/// A whole head by one thread, in the order of the processor that it runs on. load(c) gives the N
/// channels from c on, and N divides the width.
template <class E, int N, bool IsPairwise = ROPEWALK_ON_GPU, class Load>
ROPEWALK_FUNCTION E sum_of_squares(std::uint32_t width, const Load& load) {
  double sum = 0;
  for (std::uint32_t first = 0; first < width; first += kNormBlock) {
    const std::uint32_t end = width - first < kNormBlock ? width : first + kNormBlock;
    if constexpr (IsPairwise && N > 1) {
      sum += pairwise_squares<N>(first, end, load);
    } else if constexpr (IsPairwise) {
      // A pack at a time, so that several loads are under way. Zeros beyond the head change no sum.
      constexpr std::uint32_t pack = 16;
      sum += pairwise_squares<pack>(first, end + pack - 1, [&](std::uint32_t from) {
        return generate<E, pack>([&](int i) { return from + i < end ? load(from + i).at[0] : 0; });
      });
    } else {
      sum += sum_by_halves(columnwise_squares<E, N>(first, end, load));
    }
  }
  return static_cast<E>(sum);
}

// A LayerNorm's mean is added pairwise on every processor.
template <class E, int N>
ROPEWALK_FUNCTION E pairwise_total(const Pack<E, N>& x) {
  if constexpr (N == 1) {
    return x.at[0];
  } else {
    const auto [low, high] = Permute<E, N / 2>::split(x);
    return pairwise_total(low) + pairwise_total(high);
  }
}

/// Adding 0 drops the sign of a zero, which depends on the order of the sum.
template <class E>
ROPEWALK_FUNCTION E mean_of(E total, std::uint32_t width) {
  return total / static_cast<E>(width) + 0;
}

template <class E, int N>
ROPEWALK_FUNCTION Pack<E, N> centred(const Pack<E, N>& x, E mean) {
  return generate<E, N>([&](int i) { return x.at[i] - mean; });
}

template <class E>
struct Moments {
  E mean;     ///< 0 for an RMS norm.
  E squares;  ///< Their sum, about the mean.
};

template <class E, int N, bool IsPairwise = ROPEWALK_ON_GPU, class Load>
ROPEWALK_FUNCTION Moments<E> moments_of(std::uint32_t width, bool has_mean, const Load& load) {
  double total = 0;
  for (std::uint32_t first = 0; has_mean && first < width; first += kNormBlock) {
    const std::uint32_t end = width - first < kNormBlock ? width : first + kNormBlock;
    total += pairwise_sum<kNormBlock / N>(
        first / N, end / N, [&](std::uint32_t i) { return pairwise_total(load(i * N)); });
  }
  const E mean = mean_of(static_cast<E>(total), width);
  return {mean, sum_of_squares<E, N, IsPairwise>(
                    width, [&](std::uint32_t channel) { return centred(load(channel), mean); })};
}

/// On a GPU, up to this many lanes share a head, each with some neighbouring channels.
inline constexpr std::uint32_t kMostLanes = 32;
inline constexpr std::uint32_t kChannelsOfALane = kNormBlock / kMostLanes;

ROPEWALK_FUNCTION std::uint32_t lanes_for(std::uint32_t channels) {
  std::uint32_t lanes = 1;
  while (lanes < kMostLanes && lanes * kChannelsOfALane < channels) lanes *= 2;
  return lanes;
}

/// In a norm across so few heads, they are added in order, as the blocks of a wide head are.
inline constexpr std::uint32_t kFewHeads = 4;

/// For a norm across heads: how many lanes take the heads in turn, and then add pairwise.
ROPEWALK_FUNCTION std::uint32_t lanes_that_add(std::uint32_t heads, std::uint32_t width) {
  return heads > kFewHeads ? lanes_for(width) : 1;
}

template <class SquaresOf>
ROPEWALK_FUNCTION double sum_over_heads(std::uint32_t heads, std::uint32_t width,
                                        const SquaresOf& squares_of) {
  const std::uint32_t lanes = ROPEWALK_ON_GPU ? lanes_that_add(heads, width) : 1;
  return pairwise_sum<kMostLanes>(0, lanes, [&](std::uint32_t lane) {
    double sum = 0;
    for (std::uint32_t head = lane; head < heads; head += lanes) sum += squares_of(head);
    return sum;
  });
}

template <class E>
ROPEWALK_FUNCTION E inverse_rms(E squares, E inverse_width, E epsilon) {
  return arch::inverse_square_root(std::fma(squares, inverse_width, epsilon));
}

template <class E, int N>
ROPEWALK_FUNCTION Pack<E, N> gains_of(const Pack<E, N>& weights, bool unit_offset) {
  // Adding -0 changes no number, and costs a GPU less than a branch.
  return weights + broadcast<N>(unit_offset ? E{1} : -E{0});
}

template <class E, int N>
ROPEWALK_FUNCTION Pack<E, N> normalise(const Pack<E, N>& x, E inverse_rms,
                                       const Pack<E, N>& gains) {
  return x * broadcast<N>(inverse_rms) * gains;
}

/// With a mean of 0 and a bias of -0, this has the bits of the form above.
template <class E, int N>
ROPEWALK_FUNCTION Pack<E, N> normalise(const Pack<E, N>& x, E mean, E inverse_rms,
                                       const Pack<E, N>& gains, const Pack<E, N>& biases) {
  return multiply_add(centred(x, mean) * broadcast<N>(inverse_rms), gains, biases);
}

template <class T, int N>
ROPEWALK_FUNCTION Two<Bits<T, N>> normalised(const Two<Bits<T, N>>& packs, Real<T> inverse_rms,
                                             const Two<Reals<T, N>>& gains) {
  const auto x = widen<T>(packs);
  return narrow<T>(Two<Reals<T, N>>{normalise(x.first, inverse_rms, gains.first),
                                    normalise(x.second, inverse_rms, gains.second)});
}

}  // namespace ropewalk::detail
