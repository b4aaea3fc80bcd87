#pragma once

#include <Kokkos_Core.hpp>
#include <limits>

#include "ropewalk/scalars.hpp"

// What Kokkos's reducers, and Kokkos Kernels if it is there, need to know of the types in
// scalars.hpp.

template <class Format>
struct Kokkos::reduction_identity<ropewalk::detail::opaque::SmallFloat<Format>> {
  using T = ropewalk::detail::opaque::SmallFloat<Format>;
  using Limits = std::numeric_limits<T>;

  KOKKOS_FUNCTION static T sum() { return 0.0F; }
  KOKKOS_FUNCTION static T prod() { return 1.0F; }
  KOKKOS_FUNCTION static T min() {
    return Limits::has_infinity ? Limits::infinity() : Limits::max();
  }
  KOKKOS_FUNCTION static T max() { return -min(); }
};

#if __has_include(<KokkosKernels_ArithTraits.hpp>)
#include <KokkosKernels_ArithTraits.hpp>
#define ROPEWALK_ARITH_TRAITS KokkosKernels::ArithTraits
#elif __has_include(<Kokkos_ArithTraits.hpp>)
#include <Kokkos_ArithTraits.hpp>
#if KOKKOS_VERSION >= 40100
#define ROPEWALK_ARITH_TRAITS Kokkos::ArithTraits
#else
#define ROPEWALK_ARITH_TRAITS Kokkos::Details::ArithTraits
#endif
#endif

#ifdef ROPEWALK_ARITH_TRAITS
// NOLINTBEGIN(readability-identifier-naming)
template <class Format>
class ROPEWALK_ARITH_TRAITS<ropewalk::detail::opaque::SmallFloat<Format>> {
  using T = ropewalk::detail::opaque::SmallFloat<Format>;
  using Limits = std::numeric_limits<T>;
  using OfFloat = ROPEWALK_ARITH_TRAITS<float>;

 public:
  using val_type = T;
  using mag_type = T;

  static constexpr bool is_specialized = true;
  static constexpr bool is_signed = true;
  static constexpr bool is_integer = false;
  static constexpr bool is_exact = false;
  static constexpr bool is_complex = false;
  static constexpr bool has_infinity = Limits::has_infinity;

  KOKKOS_FUNCTION static T zero() { return 0.0F; }
  KOKKOS_FUNCTION static T one() { return 1.0F; }
  KOKKOS_FUNCTION static T min() { return Limits::lowest(); }
  KOKKOS_FUNCTION static T max() { return Limits::max(); }
  KOKKOS_FUNCTION static T epsilon() { return Limits::epsilon(); }
  KOKKOS_FUNCTION static T infinity() { return Limits::infinity(); }
  KOKKOS_FUNCTION static T nan() { return Limits::quiet_NaN(); }
  KOKKOS_FUNCTION static T real(T x) { return x; }
  KOKKOS_FUNCTION static T imag(T /*x*/) { return zero(); }
  KOKKOS_FUNCTION static T conj(T x) { return x; }
  KOKKOS_FUNCTION static T abs(T x) { return OfFloat::abs(x); }
  KOKKOS_FUNCTION static T sqrt(T x) { return OfFloat::sqrt(x); }
  KOKKOS_FUNCTION static bool isInf(T x) { return OfFloat::isInf(x); }
  KOKKOS_FUNCTION static bool isNan(T x) { return OfFloat::isNan(x); }
};
// NOLINTEND(readability-identifier-naming)
#undef ROPEWALK_ARITH_TRAITS
#endif
