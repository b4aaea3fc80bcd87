// A finite value never gathers as an infinity, and a scale of 0 never passes for a good one.
#include <cfloat>
#include <cmath>

#include "support/refusal.hpp"
#include "support/views.hpp"

namespace ropewalk::test {
namespace {

/// Channel 0 of a head of 32 that all have `value`, written as In and gathered as Out.
template <class In, class Out, class Exec, class Cache>
double there_and_back(double value, const Cache& cache) {
  const auto slots = slot_mapping(indices<Exec>({0}));
  const Dense<Out***, Exec> out("out", 1, 1, 32);
  write_kv_cache(Exec(), filled<In***, Exec>({value}, 1, 1, 32), cache, slots);
  gather_kv_cache(Exec(), out, cache, slots);
  return values_of(out).back();
}

template <class T, class Exec>
void expect_finite_from_every_format(double largest) {
  using Bytes = Dense<std::uint8_t***, Exec>;
  const auto expect_finite = [&](const auto& cache) {
    for (const double value : {largest, -largest, 0.89 * largest}) {
      const double found = there_and_back<T, T, Exec>(value, cache);
      EXPECT_TRUE(std::isfinite(found) && found * value > 0) << value << " became " << found;
    }
  };
  expect_finite(entry_cache(Bytes("mxfp4", 1, 1, 17), {formats::mxfp4, 32}));
  expect_finite(entry_cache(Bytes("mxfp8", 1, 1, 33), {formats::mxfp8, 32}));
  expect_finite(entry_cache(Bytes("nvfp4", 1, 1, 18), {formats::nvfp4, 32}));
  expect_finite(entry_cache(Bytes("int8", 1, 1, 36), {formats::vllm_int8, 32}));
  expect_finite(entry_cache(Bytes("e5m2", 1, 1, 36), {formats::flashinfer_e5m2, 32}));
  expect_finite(
      entry_cache(Bytes("halves", 1, 1, 56), {{.group_width = 16, .bfloat16_channels = 16}, 32}));
  const double scale = std::min<double>(largest, FLT_MAX) / 30'700;
  expect_finite(
      paged_cache(nhd_pages(scaled(Dense<float8_e5m2****, Exec>("e5m2", 1, 1, 1, 32), scale))));
}

ROPEWALK_SPACE_SUITE(Saturation);

TYPED_TEST(Saturation, TheLargestValuesComeBackFinite) {
  expect_finite_from_every_format<float16, TypeParam>(65504);
  expect_finite_from_every_format<bfloat16, TypeParam>(0x1.fep127);
  expect_finite_from_every_format<float, TypeParam>(FLT_MAX);
  expect_finite_from_every_format<double, TypeParam>(1e300);
}

TYPED_TEST(Saturation, OnlyAnInfinityStaysOne) {
  const auto in_half = paged_cache(nhd_pages(Dense<float16****, TypeParam>("half", 1, 1, 1, 32)));
  EXPECT_EQ((there_and_back<float, float, TypeParam>(-1e6, in_half)), -65504);
  EXPECT_EQ((there_and_back<float, float, TypeParam>(INFINITY, in_half)), INFINITY);
  const auto bytes = filled<std::uint8_t****, TypeParam>({0x7b, 0x7c}, 1, 1, 1, 32);
  const Dense<float8_e5m2****, TypeParam> e5m2(reinterpret_cast<float8_e5m2*>(bytes.data()), 1, 1,
                                               1, 32);
  const Dense<float16***, TypeParam> out("out", 1, 1, 32);
  gather_kv_cache(TypeParam(), out, paged_cache(nhd_pages(scaled(e5m2, 2))),
                  slot_mapping(indices<TypeParam>({0})));
  EXPECT_EQ(values_of(out)[0], 65504);
  EXPECT_EQ(values_of(out)[1], INFINITY);
}

TYPED_TEST(Saturation, AScaleOfZeroIsRefusedOrGivesNan) {
  const auto cache =
      paged_cache(nhd_pages(scaled(Dense<float8_e4m3****, TypeParam>("keys", 1, 1, 1, 32),
                                   Dense<float*, TypeParam>("never filled", 1))));
  if constexpr (kIsHost<TypeParam>) {
    EXPECT_REFUSED("the scale of head 0 is 0", there_and_back<float, float, TypeParam>(3, cache));
  } else {
    EXPECT_TRUE(std::isnan(there_and_back<float, float, TypeParam>(3, cache)));
  }
}

}  // namespace
}  // namespace ropewalk::test
