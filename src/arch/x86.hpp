#pragma once

#include "ropewalk/detail/convert.hpp"

// What compilers do not find by themselves on x86, as overloads of the portable forms.
// Only the CPU kernels include this.
#if defined(__AVX2__) && defined(__FMA__) && defined(__F16C__) && ROPEWALK_HAS_VECTOR_TYPES
#include <immintrin.h>

namespace ropewalk::detail {

ROPEWALK_FUNCTION Pack<float, 8> multiply_add(const Pack<float, 8>& a, const Pack<float, 8>& b,
                                              const Pack<float, 8>& c) {
  return {_mm256_fmadd_ps(a.at, b.at, c.at)};
}

ROPEWALK_FUNCTION Pack<float, 8> widen_from(float16 /*type*/, const Bits<float16, 8>& bits) {
  return {_mm256_cvtph_ps(bit_cast<__m128i>(bits))};
}

ROPEWALK_FUNCTION Bits<float16, 8> narrow_to(float16 /*type*/, const Pack<float, 8>& x) {
  return bit_cast<Bits<float16, 8>>(_mm256_cvtps_ph(x.at, _MM_FROUND_TO_NEAREST_INT));
}

ROPEWALK_FUNCTION Pack<float, 4> widen_from(float16 /*type*/, const Bits<float16, 4>& bits) {
  return {_mm_cvtph_ps(_mm_cvtsi64_si128(bit_cast<long long>(bits)))};
}

ROPEWALK_FUNCTION Bits<float16, 4> narrow_to(float16 /*type*/, const Pack<float, 4>& x) {
  return bit_cast<Bits<float16, 4>>(_mm_cvtps_ph(x.at, _MM_FROUND_TO_NEAREST_INT)[0]);
}

ROPEWALK_FUNCTION Pack<float, 8> widen_from(bfloat16 /*type*/, const Bits<bfloat16, 8>& bits) {
  const auto to_upper_halves =
      generate<std::uint32_t, 8>([](int i) { return 0x0100ffffU + 0x02020000U * i; });
  return bit_cast<Pack<float, 8>>(_mm256_shuffle_epi8(
      _mm256_broadcastsi128_si256(bit_cast<__m128i>(bits)), bit_cast<__m256i>(to_upper_halves)));
}

/// In these bits of a float16, a code stands for 1/256 of its value. A NaN needs one more bit.
ROPEWALK_FUNCTION Pack<float, 8> widen_from(float8_e4m3 /*type*/,
                                            const Bits<float8_e4m3, 8>& bits) {
  const __m128i codes = _mm_cvtepi8_epi16(_mm_cvtsi64_si128(bit_cast<long long>(bits)));
  const __m128i halves = _mm_slli_epi16(codes, 7) & _mm_set1_epi16(~0x4000);
  const __m128i nans = _mm_add_epi16(halves, _mm_set1_epi16(0x80)) & _mm_set1_epi16(0x4000);
  return {_mm256_cvtph_ps(halves | nans) * 256};
}

ROPEWALK_FUNCTION Bits<std::uint8_t, 8> low_bytes(const Pack<std::uint32_t, 8>& words) {
  const __m256i in_halves =
      _mm256_shuffle_epi8(bit_cast<__m256i>(words), _mm256_set1_epi32(0x0c080400));
  return bit_cast<Bits<std::uint8_t, 8>>(_mm_unpacklo_epi32(
      _mm256_castsi256_si128(in_halves), _mm256_extracti128_si256(in_halves, 1))[0]);
}

#ifdef __AVX512BW__
ROPEWALK_FUNCTION Pack<std::uint32_t, 16> round_upper_halves(const Pack<std::uint32_t, 16>& bits) {
  const auto words = bit_cast<__m512i>(bits);
  return bit_cast<Pack<std::uint32_t, 16>>(_mm512_mask_add_epi32(
      bit_cast<__m512i>(bits.at + 0x7fff),
      _mm512_test_epi32_mask(words, _mm512_set1_epi32(0x10000)), words, _mm512_set1_epi32(0x8000)));
}
#endif

/// Leaves each bfloat16 in the upper half of its word. A NaN from arithmetic is quiet, so its
/// upper half is a NaN already, and it only needs keeping from the carry.
template <int N>
ROPEWALK_FUNCTION Pack<std::uint32_t, N> round_to_upper_halves(const Pack<float, N>& x) {
  const auto words = bit_cast<Pack<std::uint32_t, N>>(x);
  // NOLINTNEXTLINE(misc-redundant-expression)
  return {x.at == x.at ? round_upper_halves(words).at : words.at};
}

/// Parts both packs into their upper and lower halves, and so rounds all sixteen at once.
ROPEWALK_FUNCTION Two<Bits<bfloat16, 8>> narrow_to(bfloat16 /*type*/,
                                                   const Two<Pack<float, 8>>& x) {
  auto words = bit_cast<Two<Pack<std::uint32_t, 8>>>(x);
  const int nans = _mm256_movemask_ps(_mm256_cmp_ps(x.first.at, x.second.at, _CMP_UNORD_Q));
  if (__builtin_expect(nans, 0) != 0) {
    words = {{round_to_upper_halves(x.first).at & 0xffff0000U},
             {round_to_upper_halves(x.second).at & 0xffff0000U}};
  }
  const __m256i by_half = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
  const __m256i first = _mm256_shuffle_epi8(bit_cast<__m256i>(words.first), by_half);
  const __m256i second = _mm256_shuffle_epi8(bit_cast<__m256i>(words.second), by_half);
  const __m256i upper = _mm256_unpackhi_epi64(first, second);
  const __m256i one = _mm256_set1_epi16(1);
  const __m256i excess = _mm256_subs_epu16(_mm256_unpacklo_epi64(first, second) | (upper & one),
                                           _mm256_set1_epi16(-0x8000));
  const __m256i both = _mm256_permute4x64_epi64(
      _mm256_add_epi16(upper, _mm256_min_epu16(excess, one)), 0b11'01'10'00);
  return {bit_cast<Bits<bfloat16, 8>>(_mm256_castsi256_si128(both)),
          bit_cast<Bits<bfloat16, 8>>(_mm256_extracti128_si256(both, 1))};
}

ROPEWALK_FUNCTION Bits<bfloat16, 8> narrow_to(bfloat16 type, const Pack<float, 8>& x) {
  if (ROPEWALK_RARELY(_mm256_movemask_ps(_mm256_cmp_ps(x.at, x.at, _CMP_UNORD_Q))))
    return narrow_to<bfloat16, float, 8>(type, x);
  const auto halves =
      bit_cast<__m256i>(round_upper_halves(bit_cast<Pack<std::uint32_t, 8>>(x)).at >> 16);
  return bit_cast<Bits<bfloat16, 8>>(
      _mm_packus_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
}

ROPEWALK_FUNCTION void store_non_temporal(void* address, const Pack<std::uint32_t, 4>& bits) {
  _mm_stream_si128(static_cast<__m128i*>(address), bit_cast<__m128i>(bits));
}

ROPEWALK_FUNCTION void store_non_temporal(void* address, const Pack<std::uint32_t, 8>& bits) {
  _mm256_stream_si256(static_cast<__m256i*>(address), bit_cast<__m256i>(bits));
}

#ifdef __AVX512BW__
ROPEWALK_FUNCTION void store_non_temporal(void* address, const Pack<std::uint32_t, 16>& bits) {
  _mm512_stream_si512(static_cast<__m512i*>(address), bit_cast<__m512i>(bits));
}

ROPEWALK_FUNCTION Pack<float, 16> multiply_add(const Pack<float, 16>& a, const Pack<float, 16>& b,
                                               const Pack<float, 16>& c) {
  return {_mm512_fmadd_ps(a.at, b.at, c.at)};
}

ROPEWALK_FUNCTION Pack<float, 16> widen_from(float16 /*type*/, const Bits<float16, 16>& bits) {
  return {_mm512_maskz_cvtph_ps(0xffff, bit_cast<__m256i>(bits))};
}

ROPEWALK_FUNCTION Bits<float16, 16> narrow_to(float16 /*type*/, const Pack<float, 16>& x) {
  return bit_cast<Bits<float16, 16>>(
      _mm512_maskz_cvtps_ph(0xffff, x.at, _MM_FROUND_TO_NEAREST_INT));
}

ROPEWALK_FUNCTION Pack<float, 16> widen_from(bfloat16 /*type*/, const Bits<bfloat16, 16>& bits) {
  const auto words = bit_cast<Pack<std::uint32_t, 16>>(
      _mm512_maskz_cvtepu16_epi32(0xffff, bit_cast<__m256i>(bits)));
  return bit_cast<Pack<float, 16>>(words.at << 16);
}

ROPEWALK_FUNCTION Two<Bits<bfloat16, 16>> narrow_to(bfloat16 /*type*/,
                                                    const Two<Pack<float, 16>>& x) {
  const auto upper_halves = generate<std::uint16_t, 32>([](int i) { return 2 * i + 1; });
  const __m512i both = _mm512_permutex2var_epi16(
      bit_cast<__m512i>(round_to_upper_halves(x.first)), bit_cast<__m512i>(upper_halves),
      bit_cast<__m512i>(round_to_upper_halves(x.second)));
  return Permute<std::uint32_t, 8>::split(bit_cast<Pack<std::uint32_t, 16>>(both));
}
#endif

}  // namespace ropewalk::detail
#endif
