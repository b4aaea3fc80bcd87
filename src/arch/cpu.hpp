#pragma once

#include <cfenv>
#include <cstdint>

#include "ropewalk/detail/arch/compiler.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

// What the CPU kernels ask of the processor that they run on.
namespace ropewalk::detail::cpu {

inline constexpr std::int64_t kCacheLine = 64;

enum class InstructionSet { portable, neon, avx2, avx512 };

inline InstructionSet best_instruction_set() {
#if defined(__x86_64__)
  // Every CPU with AVX2 also has F16C, which older compilers cannot ask for.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    const bool has_avx512 = __builtin_cpu_supports("avx512bw") &&
                            __builtin_cpu_supports("avx512vl") &&
                            __builtin_cpu_supports("avx512dq");
    return has_avx512 ? InstructionSet::avx512 : InstructionSet::avx2;
  }
#elif defined(__aarch64__)
  return InstructionSet::neon;
#endif
  return InstructionSet::portable;
}

/// A CPU's own prefetcher stops at every page boundary. Level 1 is faster than level 2 here.
ROPEWALK_FUNCTION void prefetch(const void* start, std::int64_t bytes) {
  for (std::int64_t line = 0; line < bytes; line += kCacheLine) {
    __builtin_prefetch(static_cast<const char*>(start) + line, 0, 3);
  }
}

/// Orders this thread's non-temporal stores before its later ones.
inline void finish_non_temporal_stores() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

/// A program linked with fast math flushes subnormals to zero in all its threads.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint(const DefaultFloatingPoint&) = delete;
  DefaultFloatingPoint& operator=(const DefaultFloatingPoint&) = delete;

#ifdef __x86_64__
  // The fesetenv of Intel's compiler leaves that mode on.
  DefaultFloatingPoint() { __builtin_ia32_ldmxcsr(kAllExceptionsMasked); }
  ~DefaultFloatingPoint() { __builtin_ia32_ldmxcsr(callers_); }

 private:
  static constexpr unsigned kAllExceptionsMasked = 0x1f80;
  unsigned callers_ = __builtin_ia32_stmxcsr();
#else
  DefaultFloatingPoint() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatingPoint() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
#endif
};

}  // namespace ropewalk::detail::cpu
