#pragma once

#include <cstring>

#ifdef __HIPCC__
#include <hip/hip_runtime.h>  // For memcpy on the device.
#endif

// Marks code for host and device without including Kokkos, which the CPU kernels do not need.
#if defined(__CUDACC__) || defined(__HIPCC__)
#define ROPEWALK_FUNCTION __host__ __device__ __attribute__((always_inline)) inline
#elif defined(ROPEWALK_EMULATED_GPU)
// The tests compile the GPU's kernels for a CPU, which is many times faster this way.
#define ROPEWALK_FUNCTION inline
#else
#define ROPEWALK_FUNCTION __attribute__((always_inline)) inline
#endif

// For a long lambda. If it were called, a GPU's threads would each copy the kernel's arguments, and
// on a CPU the linker could pick the copy of another instruction set.
#ifdef ROPEWALK_EMULATED_GPU
#define ROPEWALK_INLINED
#else
#define ROPEWALK_INLINED __attribute__((always_inline))
#endif

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__) || defined(__SYCL_DEVICE_ONLY__)
#define ROPEWALK_ON_GPU 1
#define ROPEWALK_UNROLL _Pragma("unroll")
#define ROPEWALK_NO_UNROLL _Pragma("unroll 1")
#else
#ifdef ROPEWALK_EMULATED_GPU
#define ROPEWALK_ON_GPU 1
#else
#define ROPEWALK_ON_GPU 0
#endif
#define ROPEWALK_UNROLL
#define ROPEWALK_NO_UNROLL
#endif

#if defined(__CUDACC__) || defined(__HIPCC__) || defined(SYCL_LANGUAGE_VERSION) || ROPEWALK_ON_GPU
#define ROPEWALK_HAS_VECTOR_TYPES 0
#else
#define ROPEWALK_HAS_VECTOR_TYPES 1
#endif

#define ROPEWALK_RARELY(condition) __builtin_expect(static_cast<bool>(condition), 0)

namespace ropewalk::detail {

/// std::bit_cast, which device code cannot call.
template <class To, class From>
ROPEWALK_FUNCTION To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
#ifdef __CUDACC__
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
#else
  return __builtin_bit_cast(To, from);
#endif
}

/// -x. Intel's SYCL driver for CPUs keeps one copy of a negation for a whole team if it crosses a
/// barrier, so there it must not be moved out of a loop.
template <class E>
ROPEWALK_FUNCTION E negated(E x) {
#ifdef __SYCL_DEVICE_ONLY__
  const volatile E read_here = x;
  return -read_here;
#else
  return -x;
#endif
}

}  // namespace ropewalk::detail
