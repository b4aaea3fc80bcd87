#pragma once

#include <cfloat>
#include <cstdint>

#include "ropewalk/detail/device_support.hpp"
#include "ropewalk/detail/steps/norm.hpp"

// A weight or a bias is [width], or [heads, width]. It is double only if the heads are.
namespace ropewalk {
namespace detail {

enum class NormKind { rms, layer, across_heads };

/// A weight or a bias as a function of the head and the channel.
template <class View, IsView Weight>
KOKKOS_FUNCTION auto weights_for(const Heads<View>& heads, const Weight& weight,
                                 bool unit_offset = false) {
  const Heads<Weight> rows{weight};
  require(rows.width() == heads.width(),
          "ropewalk::device::rms_norm: the weight and the head differ in length");
  require(!rows.kAreSeveral || rows.count() == heads.count(),
          "ropewalk::device::rms_norm: the weight is for another number of heads");
  return [rows, unit_offset](std::uint32_t head, std::uint32_t channel) {
    return gains_of(as_real<ElementOf<View>, ElementOf<Weight>>(bits_at(rows[head], channel)),
                    unit_offset);
  };
}

template <class View>
KOKKOS_FUNCTION auto constant_weights(Real<ElementOf<View>> value) {
  return [value](std::uint32_t /*head*/, std::uint32_t /*channel*/) {
    return Reals<ElementOf<View>, 1>{{value}};
  };
}

/// One thread adds all of a head's squares, since Kokkos's reductions add in an order of their own.
template <NormKind Kind, class Member, class View, class GainAt, class BiasAt>
KOKKOS_FUNCTION void normalise_heads(const Member& member, const Heads<View>& heads, double epsilon,
                                     const GainAt& gain_at, const BiasAt& bias_at) {
  require(epsilon >= 0 && epsilon <= DBL_MAX,
          "ropewalk::device::rms_norm: epsilon needs to be finite and at least 0");
  using T = ElementOf<View>;
  using E = Real<T>;
  const std::uint32_t width = heads.width();
  const auto moments = [&](std::uint32_t head) {
    return moments_of<E, 1>(width, Kind == NormKind::layer, [&](std::uint32_t channel) {
      return widen<T>(bits_at(heads[head], channel));
    });
  };
  const auto factor_of = [&](E squares) {
    const std::uint32_t count = Kind == NormKind::across_heads ? heads.count() : 1;
    return inverse_rms(squares, static_cast<E>(1 / (static_cast<double>(width) * count)),
                       static_cast<E>(epsilon));
  };
  const auto scale = [&](std::uint32_t head, std::uint32_t channel, E mean, E factor) {
    const auto x = widen<T>(bits_at(heads[head], channel));
    set_bits(heads[head], channel,
             narrow<T>(normalise(x, mean, factor, gain_at(head, channel), bias_at(head, channel))));
  };

  member.team_barrier();
  if constexpr (Kind == NormKind::rms && Heads<View>::kAreSeveral &&
                !std::is_same_v<Member, Alone>) {
    Kokkos::parallel_for(Kokkos::TeamThreadRange(member, heads.count()), [&](std::uint32_t head) {
      E factor = 0;
      Kokkos::single(
          Kokkos::PerThread(member), [&](E& own) { own = factor_of(moments(head).squares); },
          factor);
      Kokkos::parallel_for(Kokkos::ThreadVectorRange(member, width),
                           [&](std::uint32_t channel) { scale(head, channel, 0, factor); });
    });
  } else {
    double all_squares = 0;
    if constexpr (Kind == NormKind::across_heads) {
      all_squares = sum_over_heads(heads.count(), width,
                                   [&](std::uint32_t head) { return moments(head).squares; });
    }
    for (std::uint32_t head = 0; head < heads.count(); ++head) {
      const Moments<E> own = Kind == NormKind::across_heads
                                 ? Moments<E>{0, static_cast<E>(all_squares)}
                                 : moments(head);
      const E factor = factor_of(own.squares);
      member.team_barrier();
      share_out(member, width,
                [&](std::uint32_t channel) { scale(head, channel, own.mean, factor); });
    }
  }
  member.team_barrier();
}

/// Without a bias, for which -0 stands: adding it changes no number.
template <NormKind Kind, class Member, class View, class GainAt>
KOKKOS_FUNCTION void normalise_heads(const Member& member, const Heads<View>& heads, double epsilon,
                                     const GainAt& gain_at) {
  normalise_heads<Kind>(member, heads, epsilon, gain_at, constant_weights<View>(-0.0F));
}

}  // namespace detail

namespace device {

/// Normalises each of `heads` in place: x * weight / sqrt(mean(x^2) + epsilon).
/// With `unit_offset` the weight counts as 1 + weight.
template <class Member, detail::IsView View, detail::IsView Weight>
KOKKOS_FUNCTION void rms_norm(const Member& member, const View& heads, const Weight& weight,
                              double epsilon, bool unit_offset = false) {
  const detail::Heads<View> all{heads};
  detail::normalise_heads<detail::NormKind::rms>(member, all, epsilon,
                                                 detail::weights_for(all, weight, unit_offset));
}

template <detail::IsView View, detail::IsView Weight>
KOKKOS_FUNCTION void rms_norm(const View& heads, const Weight& weight, double epsilon,
                              bool unit_offset = false) {
  rms_norm(detail::Alone{}, heads, weight, epsilon, unit_offset);
}

/// With weights of 1.
template <class Member, detail::IsView View>
requires(!detail::IsView<Member>) KOKKOS_FUNCTION
    void rms_norm(const Member& member, const View& heads, double epsilon) {
  detail::normalise_heads<detail::NormKind::rms>(member, detail::Heads<View>{heads}, epsilon,
                                                 detail::constant_weights<View>(1));
}

template <detail::IsView View>
KOKKOS_FUNCTION void rms_norm(const View& heads, double epsilon) {
  rms_norm(detail::Alone{}, heads, epsilon);
}

/// With one mean for all of `heads`.
template <class Member, detail::IsView View, detail::IsView Weight>
KOKKOS_FUNCTION void rms_norm_across_heads(const Member& member, const View& heads,
                                           const Weight& weight, double epsilon) {
  const detail::Heads<View> all{heads};
  detail::normalise_heads<detail::NormKind::across_heads>(member, all, epsilon,
                                                          detail::weights_for(all, weight));
}

template <detail::IsView View, detail::IsView Weight>
KOKKOS_FUNCTION void rms_norm_across_heads(const View& heads, const Weight& weight,
                                           double epsilon) {
  rms_norm_across_heads(detail::Alone{}, heads, weight, epsilon);
}

/// Of each head: (x - mean) * weight / sqrt(variance + epsilon) + bias.
template <class Member, detail::IsView View, detail::IsView Weight, detail::IsView Bias>
KOKKOS_FUNCTION void layer_norm(const Member& member, const View& heads, const Weight& weight,
                                const Bias& bias, double epsilon) {
  const detail::Heads<View> all{heads};
  detail::normalise_heads<detail::NormKind::layer>(
      member, all, epsilon, detail::weights_for(all, weight), detail::weights_for(all, bias));
}

template <detail::IsView View, detail::IsView Weight, detail::IsView Bias>
KOKKOS_FUNCTION void layer_norm(const View& heads, const Weight& weight, const Bias& bias,
                                double epsilon) {
  layer_norm(detail::Alone{}, heads, weight, bias, epsilon);
}

/// Without a bias.
template <class Member, detail::IsView View, detail::IsView Weight>
requires(!detail::IsView<Member>) KOKKOS_FUNCTION
    void layer_norm(const Member& member, const View& heads, const Weight& weight, double epsilon) {
  const detail::Heads<View> all{heads};
  detail::normalise_heads<detail::NormKind::layer>(member, all, epsilon,
                                                   detail::weights_for(all, weight));
}

template <detail::IsView View, detail::IsView Weight>
KOKKOS_FUNCTION void layer_norm(const View& heads, const Weight& weight, double epsilon) {
  layer_norm(detail::Alone{}, heads, weight, epsilon);
}

}  // namespace device
}  // namespace ropewalk
