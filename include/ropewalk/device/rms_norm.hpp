#pragma once

#include <cfloat>
#include <cstdint>

#include "ropewalk/detail/device_support.hpp"
#include "ropewalk/detail/steps/norm.hpp"

namespace ropewalk {
namespace detail {

/// gain_at(c) is channel c's gain. One thread adds all of a head's squares, since Kokkos's
/// reductions add in an order of their own.
template <class Member, class View, class GainAt>
KOKKOS_FUNCTION void normalise_heads(const Member& member, const Heads<View>& heads, double epsilon,
                                     const GainAt& gain_at) {
  require(epsilon >= 0 && epsilon <= DBL_MAX,
          "ropewalk::device::rms_norm: epsilon needs to be finite and at least 0");
  using T = ElementOf<View>;
  const std::uint32_t width = heads.width();
  const auto factor_of = [&](std::uint32_t head) {
    const Real<T> squares = sum_of_squares<Real<T>, 1>(
        width, [&](std::uint32_t channel) { return widen<T>(bits_at(heads[head], channel)); });
    return inverse_rms(squares, static_cast<Real<T>>(1.0 / width), static_cast<Real<T>>(epsilon));
  };
  const auto scale = [&](std::uint32_t head, std::uint32_t channel, Real<T> factor) {
    const auto x = widen<T>(bits_at(heads[head], channel));
    set_bits(heads[head], channel, narrow<T>(normalise(x, factor, gain_at(channel))));
  };

  member.team_barrier();
  if constexpr (Heads<View>::kAreSeveral && !std::is_same_v<Member, Alone>) {
    Kokkos::parallel_for(Kokkos::TeamThreadRange(member, heads.count()), [&](std::uint32_t head) {
      Real<T> factor = 0;
      Kokkos::single(
          Kokkos::PerThread(member), [&](Real<T>& own) { own = factor_of(head); }, factor);
      Kokkos::parallel_for(Kokkos::ThreadVectorRange(member, width),
                           [&](std::uint32_t channel) { scale(head, channel, factor); });
    });
  } else {
    for (std::uint32_t head = 0; head < heads.count(); ++head) {
      const Real<T> factor = factor_of(head);
      member.team_barrier();
      share_out(member, width, [&](std::uint32_t channel) { scale(head, channel, factor); });
    }
  }
  member.team_barrier();
}

}  // namespace detail

namespace device {

/// Normalises each of `heads` in place: x * weight / sqrt(mean(x^2) + epsilon).
/// `weight` is double only if the head is. With `unit_offset` it counts as 1 + weight.
template <class Member, detail::IsView View, detail::IsView Weight>
KOKKOS_FUNCTION void rms_norm(const Member& member, const View& heads, const Weight& weight,
                              double epsilon, bool unit_offset = false) {
  static_assert(detail::kIsHead<Weight>,
                "ropewalk: a norm's weight must be a floating-point View of rank 1");
  detail::require(weight.extent(0) == detail::Heads<View>{heads}.width(),
                  "ropewalk::device::rms_norm: the weight and the head differ in length");
  detail::normalise_heads(member, detail::Heads<View>{heads}, epsilon, [&](std::uint32_t channel) {
    return detail::gains_of(detail::as_real<detail::ElementOf<View>, detail::ElementOf<Weight>>(
                                detail::bits_at(weight, channel)),
                            unit_offset);
  });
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
  detail::normalise_heads(
      member, detail::Heads<View>{heads}, epsilon,
      [](std::uint32_t /*channel*/) { return detail::Reals<detail::ElementOf<View>, 1>{{1}}; });
}

template <detail::IsView View>
KOKKOS_FUNCTION void rms_norm(const View& heads, double epsilon) {
  rms_norm(detail::Alone{}, heads, epsilon);
}

}  // namespace device
}  // namespace ropewalk
