#pragma once

#include <Kokkos_Core.hpp>
#include <bit>
#include <cstdint>
#include <type_traits>

// What the ceiling's GPU kernels are made of.
#ifdef __CUDA_ARCH__
#define ROPEWALK_PERF_UNROLL _Pragma("unroll")
#else
#define ROPEWALK_PERF_UNROLL
#endif

namespace ropewalk::perf {

struct Division {
  std::uint32_t quotient;
  std::uint32_t remainder;
};

/// Divides a number below 2^31 by multiplying it with a rounded-up reciprocal.
class Divider {
 public:
  Divider() = default;

  explicit Divider(std::uint32_t divisor)
      : divisor_(divisor),
        shift_(31 + static_cast<std::uint32_t>(std::bit_width(divisor - 1))),
        reciprocal_(
            static_cast<std::uint32_t>(((std::uint64_t{1} << shift_) + divisor - 1) / divisor)) {}

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION std::uint32_t divisor() const { return divisor_; }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Division divide(std::uint32_t number) const {
    const auto quotient = static_cast<std::uint32_t>(std::uint64_t{number} * reciprocal_ >> shift_);
    return {quotient, number - quotient * divisor_};
  }

 private:
  std::uint32_t divisor_ = 1;
  std::uint32_t shift_ = 31;
  std::uint32_t reciprocal_ = 1U << 31;
};

/// With 32-bit factors, this is one instruction.
KOKKOS_FORCEINLINE_FUNCTION char* advanced(char* start, std::uint32_t index, std::uint32_t stride) {
  return start + std::uint64_t{index} * stride;
}

/// What a thread loads or stores at once.
template <int Bytes>
struct alignas(Bytes) Piece {
  using Word = std::conditional_t<Bytes == 1, std::uint8_t,
                                  std::conditional_t<Bytes == 2, std::uint16_t, std::uint32_t>>;

  Word words[Bytes / sizeof(Word)];
};

/// The piece's `index`th part of `Part` bytes.
template <int Part, int Bytes>
KOKKOS_FORCEINLINE_FUNCTION Piece<Part> part_of(const Piece<Bytes>& piece, int index) {
  Piece<Part> part;
  if constexpr (Part >= 4) {
    ROPEWALK_PERF_UNROLL
    for (int i = 0; i < Part / 4; ++i) part.words[i] = piece.words[index * Part / 4 + i];
  } else {
    part.words[0] = static_cast<typename Piece<Part>::Word>(piece.words[index * Part / 4] >>
                                                            (index * Part % 4 * 8));
  }
  return part;
}

/// Unless `Cached`, the bytes are the first to leave the cache again.
template <bool Cached, int Bytes>
KOKKOS_FORCEINLINE_FUNCTION Piece<Bytes> load(const char* from) {
#ifdef __CUDA_ARCH__
  if constexpr (!Cached && Bytes == 16) {
    const uint4 words = __ldcs(reinterpret_cast<const uint4*>(from));
    return {{words.x, words.y, words.z, words.w}};
  }
#endif
  return *reinterpret_cast<const Piece<Bytes>*>(from);
}

template <bool Cached, int Bytes>
KOKKOS_FORCEINLINE_FUNCTION void store(char* to, const Piece<Bytes>& piece) {
#ifdef __CUDA_ARCH__
  const auto& words = piece.words;
  if constexpr (!Cached && Bytes == 16)
    return __stcs(reinterpret_cast<uint4*>(to), uint4{words[0], words[1], words[2], words[3]});
  if constexpr (!Cached && Bytes == 8)
    return __stcs(reinterpret_cast<uint2*>(to), uint2{words[0], words[1]});
#endif
  *reinterpret_cast<Piece<Bytes>*>(to) = piece;
}

}  // namespace ropewalk::perf
