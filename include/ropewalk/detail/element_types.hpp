#pragma once

#include <Kokkos_Core.hpp>
#include <type_traits>

#include "ropewalk/detail/array.hpp"
#include "ropewalk/scalars.hpp"

// Which Type a View's elements have, whether they are ropewalk's, Kokkos's or a GPU vendor's.

#if defined(KOKKOS_ENABLE_CUDA)
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
#elif defined(KOKKOS_ENABLE_HIP)
struct __half;
struct hip_bfloat16;
struct __hip_bfloat16;
struct __hip_fp8_e4m3;
struct __hip_fp8_e5m2;
struct __hip_fp8_e4m3_fnuz;
struct __hip_fp8_e5m2_fnuz;
#endif

namespace ropewalk::detail {

template <class T, class... Candidates>
inline constexpr bool kIsAnyOf = (std::is_same_v<T, Candidates> || ...);

// In a host-only Kokkos these two are float, or wrap one.
using KokkosHalf = Kokkos::Experimental::half_t;
#if KOKKOS_VERSION >= 30600
using KokkosBHalf = Kokkos::Experimental::bhalf_t;
#else
using KokkosBHalf = float;
#endif

template <class T>
constexpr Type vendors_type_of() {
#if defined(KOKKOS_ENABLE_CUDA)
  if (kIsAnyOf<T, __half>) return Type::float16;
  if (kIsAnyOf<T, __nv_bfloat16>) return Type::bfloat16;
  if (kIsAnyOf<T, __nv_fp8_e4m3>) return Type::float8_e4m3;
  if (kIsAnyOf<T, __nv_fp8_e5m2>) return Type::float8_e5m2;
#elif defined(KOKKOS_ENABLE_HIP)
  if (kIsAnyOf<T, __half>) return Type::float16;
  if (kIsAnyOf<T, hip_bfloat16, __hip_bfloat16>) return Type::bfloat16;
  if (kIsAnyOf<T, __hip_fp8_e4m3>) return Type::float8_e4m3;
  if (kIsAnyOf<T, __hip_fp8_e5m2>) return Type::float8_e5m2;
  if (kIsAnyOf<T, __hip_fp8_e4m3_fnuz>) return Type::float8_e4m3fnuz;
  if (kIsAnyOf<T, __hip_fp8_e5m2_fnuz>) return Type::float8_e5m2fnuz;
#elif defined(KOKKOS_ENABLE_SYCL)
  if (kIsAnyOf<T, sycl::half>) return Type::float16;
  if (kIsAnyOf<T, sycl::ext::oneapi::bfloat16>) return Type::bfloat16;
#endif
  return Type::none;
}

template <class T>
constexpr Type type_of() {
  constexpr bool is_signed_integer = std::is_integral_v<T> && std::is_signed_v<T>;
  if (kIsAnyOf<T, float8_e4m3>) return Type::float8_e4m3;
  if (kIsAnyOf<T, float8_e5m2>) return Type::float8_e5m2;
  if (kIsAnyOf<T, float8_e4m3fnuz>) return Type::float8_e4m3fnuz;
  if (kIsAnyOf<T, float8_e5m2fnuz>) return Type::float8_e5m2fnuz;
  if (sizeof(T) == 2 && kIsAnyOf<T, float16, KokkosHalf>) return Type::float16;
  if (sizeof(T) == 2 && kIsAnyOf<T, bfloat16, KokkosBHalf>) return Type::bfloat16;
  if (kIsAnyOf<T, float>) return Type::float32;
  if (kIsAnyOf<T, double>) return Type::float64;
  if (!std::is_integral_v<T> && !std::is_enum_v<T>) return vendors_type_of<T>();
  if (sizeof(T) == 1) return Type::bits8;
  if (sizeof(T) == 2) return Type::bits16;
  if (sizeof(T) == 4) return is_signed_integer ? Type::int32 : Type::bits32;
  if (sizeof(T) == 8) return is_signed_integer ? Type::int64 : Type::bits64;
  return Type::none;
}

}  // namespace ropewalk::detail
