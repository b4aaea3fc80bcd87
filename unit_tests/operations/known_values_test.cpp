// Small cases whose right values can be worked out on paper.
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>

#include "support/views.hpp"

#ifdef KOKKOS_ENABLE_HIP
#include <hip/hip_bfloat16.h>
#endif

namespace ropewalk::test {
namespace {

using testing::Each;
using testing::ElementsAre;

const Frequencies kOneRadian{{1.0}};

ROPEWALK_SPACE_SUITE(KnownValues);

TYPED_TEST(KnownValues, PartialRotaryPairsWithinTheRotaryWidth) {
  const TypeParam exec;
  const auto q =
      filled<float***, TypeParam>({1, 0, 0, 0, 0, 0, 0, 0, 9, 9, 9, 9, 9, 9, 9, 9}, 1, 1, 16);
  const auto table = make_table(exec, make_frequencies(8, 10000), 2);
  apply_rope(exec, q, table_angles(table, indices<TypeParam>({1})));
  EXPECT_THAT(values_of(q),
              near({std::cos(1.0), 0, 0, 0, std::sin(1.0), 0, 0, 0, 9, 9, 9, 9, 9, 9, 9, 9}, 1e-7));
}

TYPED_TEST(KnownValues, ALayerWithoutRopeKeepsEveryBit) {
  const TypeParam exec;
  const Frequencies none =
      parse_config(R"({"model_type": "smollm3", "head_dim": 4})", {.layer = 3}).frequencies;
  // A turn by the angle 0 would spoil both pairs.
  const std::vector<float> head{-0.0F, INFINITY, -1, std::bit_cast<float>(0x7f800123)};
  const auto q = filled<float***, TypeParam>(head, 1, 1, 4);
  const auto ids = indices<TypeParam>({1});
  apply_rope(exec, q, computed_angles(make_phase_steps(exec, none), ids));
  apply_rope(exec, q, table_angles(make_table(exec, none, 2), ids));
  apply_rope(exec, q,
             table_angles(make_stacked_table(exec, none, 2, {1, 2}), ids, by_adapter(ids)));
  std::array<std::uint32_t, 4> found{};
  std::memcpy(found.data(), elements_of(q).data(), sizeof(found));
  EXPECT_THAT(found, ElementsAre(0x80000000, 0x7f800000, 0xbf800000, 0x7f800123));
}

TYPED_TEST(KnownValues, PositionsAreNotRoundedToBfloat16) {
  const TypeParam exec;
  const auto q = filled<bfloat16***, TypeParam>({1, 0}, 1, 1, 2);
  const auto table = make_table<bfloat16>(exec, kOneRadian, 258);
  apply_rope(exec, q, table_angles(table, indices<TypeParam, int>({257})));
  EXPECT_THAT(values_of(q), near({0.819, -0.573}, 0.003));
}

TYPED_TEST(KnownValues, LinearFactorsFollowTheirTokens) {
  const TypeParam exec;
  const auto stacked = make_stacked_table(exec, kOneRadian, 16, {1, 4});
  const auto positions = indices<TypeParam>({8, 8, 8, 8});
  const auto q = filled<float***, TypeParam>({1, 0}, 4, 1, 2);
  apply_rope(exec, q,
             table_angles(stacked, positions, by_adapter(indices<TypeParam>({0, 1, 1, 0}))));
  const std::vector expected{std::cos(8.0), std::sin(8.0), std::cos(2.0), std::sin(2.0),
                             std::cos(2.0), std::sin(2.0), std::cos(8.0), std::sin(8.0)};
  EXPECT_THAT(values_of(q), near(expected, 1e-7));

  const auto k = filled<float***, TypeParam>({1, 0}, 4, 1, 2);
  const auto offsets = indices<TypeParam>({0, stacked.row_offset(1), stacked.row_offset(1), 0});
  apply_rope(exec, k, table_angles(stacked.table(), positions, by_row_offset(offsets)));
  EXPECT_EQ(values_of(k), values_of(q));
}

TYPED_TEST(KnownValues, AStackedTableHandsOutItsOffsets) {
  const auto stacked = make_stacked_table(TypeParam(), kOneRadian, 8192, {1, 2, 4, 8});
  EXPECT_EQ(stacked.table().extent(0), 122880U);
  EXPECT_THAT((std::vector{stacked.row_offset(0), stacked.row_offset(1), stacked.row_offset(2),
                           stacked.row_offset(3), stacked.rows(3), stacked.adapters()}),
              ElementsAre(0, 8192, 24576, 57344, 65536, 4));
}

TYPED_TEST(KnownValues, ALongerTableKeepsTheOldRows) {
  const Frequencies frequencies = make_frequencies(16, 1e4, DynamicNtkScaling{2, 64, 500});
  const auto shorter = values_of(make_table(TypeParam(), frequencies, 50));
  auto longer = values_of(make_table(TypeParam(), frequencies, 500));
  longer.resize(shorter.size());
  EXPECT_EQ(longer, shorter);
}

TYPED_TEST(KnownValues, InPlaceAlwaysEqualsOutOfPlace) {
  const TypeParam exec;
  const auto table = make_table(exec, make_frequencies(128, 1e4), 8);
  const auto positions = indices<TypeParam>({3, 7});
  const auto input = filled<bfloat16***, TypeParam>({1, -2, 0.5, 3, -0.25, 0.75, 1.5}, 2, 4, 128);
  const Dense<bfloat16***, TypeParam> q("q", 2, 4, 128);
  for (const Pairing pairing : {Pairing::half_split, Pairing::interleaved}) {
    apply_rope(exec, into(q, input), table_angles(table, positions), {.pairing = pairing});
    const auto expected = values_of(q);
    for (int repeat = 0; repeat < 1000; ++repeat) {
      Kokkos::deep_copy(exec, q, input);
      apply_rope(exec, q, table_angles(table, positions), {.pairing = pairing});
      ASSERT_EQ(values_of(q), expected);
    }
  }
}

TYPED_TEST(KnownValues, NegativeSlotsArePadding) {
  const auto k = filled<float***, TypeParam>({1, 2, 3, 4}, 4, 1, 1);
  const auto keys = filled<float****, TypeParam>({-1}, 2, 4, 1, 1);
  const auto values = filled<float****, TypeParam>({-1}, 2, 4, 1, 1);
  write_kv_cache(TypeParam(), k, k, paged_cache(nhd_pages(keys), nhd_pages(values)),
                 slot_mapping(indices<TypeParam>({5, -1, 0, -1})));
  EXPECT_THAT(values_of(keys), ElementsAre(3, -1, -1, -1, -1, 1, -1, -1));
  EXPECT_EQ(values_of(values), values_of(keys));
}

TYPED_TEST(KnownValues, RowsBeyondTheSlotsAreRotatedButNotCached) {
  const auto qkv = filled<float**, TypeParam>({1, 0}, 8, 6);
  const auto [q, k, v] = split_qkv(qkv, 1, 1);
  const auto keys = filled<float****, TypeParam>({-1}, 1, 6, 1, 2);
  const auto values = filled<float****, TypeParam>({-1}, 1, 6, 1, 2);
  rope_and_cache(
      TypeParam(), q, k, v,
      token_angles(filled<float**, TypeParam>({0}, 8, 1), filled<float**, TypeParam>({1}, 8, 1)),
      paged_cache(nhd_pages(keys), nhd_pages(values)),
      padded(slot_mapping(indices<TypeParam>({0, 1, 2, 3, 4}))));
  EXPECT_EQ(values_of(qkv), values_of(filled<float**, TypeParam>({0, 1, 0, 1, 1, 0}, 8, 6)));
  EXPECT_THAT(values_of(keys), ElementsAre(0, 1, 0, 1, 0, 1, 0, 1, 0, 1, -1, -1));
}

TYPED_TEST(KnownValues, WideValuesDoNotWidenTheReadOfANarrowTable) {
  const Dense<float***, TypeParam> none("none", 1, 0, 4);
  const Dense<float****, TypeParam> keys("keys", 1, 1, 0, 4);
  const Dense<float****, TypeParam> values("values", 1, 1, 1, 64);
  const auto table = make_table(TypeParam(), make_frequencies(4, 100), 16);
  rope_and_cache(TypeParam(), none, none, filled<float***, TypeParam>({3}, 1, 1, 64),
                 table_angles(table, indices<TypeParam>({15})),
                 paged_cache(nhd_pages(keys), nhd_pages(values)),
                 slot_mapping(indices<TypeParam>({0})));
  EXPECT_THAT(values_of(values), Each(3));
}

TYPED_TEST(KnownValues, Fp8SaturatesAfterTheRotation) {
  const TypeParam exec;
  const auto k = filled<float***, TypeParam>({400}, 1, 1, 2);
  const Dense<float8_e4m3***, TypeParam> bytes("bytes", 1, 1, 2);
  const auto steps = make_phase_steps(exec, Frequencies{{std::numbers::pi / 4}});
  apply_rope(exec, into(bytes, k), computed_angles(steps, indices<TypeParam>({1})));
  EXPECT_THAT(values_of(bytes), near({0, 448}, 0.002));
}

TYPED_TEST(KnownValues, NormOfZerosIsZeroUnlessEpsilonIs) {
  const auto q = filled<float***, TypeParam>({0}, 1, 1, 4);
  apply_rms_norm(TypeParam(), q, RmsNorm{});
  EXPECT_THAT(values_of(q), Each(0));
  apply_rms_norm(TypeParam(), q, RmsNorm{.epsilon = 0});
  EXPECT_THAT(values_of(q), Each(testing::IsNan()));
}

TYPED_TEST(KnownValues, NormOfAWideConstantRowIsOne) {
  for (const int width : {8192, 1 << 18}) {
    for (const double value : {0.1, 0.7, 1.3, 3.3}) {
      const auto q = filled<float***, TypeParam>({value}, 1, 1, width);
      apply_rms_norm(TypeParam(), q, {.epsilon = 0});
      EXPECT_NEAR(values_of(q).back(), 1, 4 * 0x1p-23) << width << " channels of " << value;
    }
  }
}

TYPED_TEST(KnownValues, Float32RoundsIntoA16BitCache) {
  const std::vector<float> values{1 + 0x1p-8F, 1 + 0x3p-8F, 1e5, std::bit_cast<float>(0x7f800001)};
  const auto k = filled<float***, TypeParam>(values, 1, 1, 32);
  const Dense<bfloat16****, TypeParam> keys("keys", 1, 1, 1, 32);
  const Dense<float16****, TypeParam> cached("values", 1, 1, 1, 32);
  write_kv_cache(TypeParam(), k, k, paged_cache(nhd_pages(keys), nhd_pages(cached)),
                 slot_mapping(indices<TypeParam>({0})));
  const auto first_four = [](const auto& view) {
    std::vector<double> all = values_of(view);
    all.resize(4);
    return all;
  };
  EXPECT_THAT(first_four(keys), ElementsAre(1, 1 + 0x1p-6, 99840, testing::IsNan()));
  EXPECT_THAT(first_four(cached), ElementsAre(values[0], values[1], 65504, testing::IsNan()));
}

TYPED_TEST(KnownValues, DeepSeeksScalesArePowersOfTwo) {
  std::vector<double> latent;
  for (const double largest : {1, 448, -450, 0}) latent.insert(latent.end(), 128, largest);
  const Dense<std::uint8_t***, TypeParam> entries("entries", 1, 1, 656);
  write_kv_cache(TypeParam(), filled<bfloat16***, TypeParam>({1}, 1, 1, 64),
                 filled<bfloat16***, TypeParam>(latent, 1, 1, 512), deepseek_fp8_cache(entries),
                 slot_mapping(indices<TypeParam>({0})));
  std::array<float, 4> scales{};
  std::memcpy(scales.data(), &elements_of(entries).at(512), sizeof(scales));
  EXPECT_THAT(scales, ElementsAre(0x1p-8, 1, 2, 0x1p-13));
}

TYPED_TEST(KnownValues, DeepSeeksEntryReadsBack) {
  const TypeParam exec;
  const auto latent = filled<bfloat16***, TypeParam>({3.5, -1.75, 0.875, 0}, 2, 1, 512);
  const auto k_rope = filled<bfloat16***, TypeParam>({1.0078125, -7}, 2, 1, 64);
  const Dense<std::uint8_t***, TypeParam> bytes("cache", 2, 4, 656);
  const auto slots = indices<TypeParam>({6, 1});
  write_kv_cache(exec, k_rope, latent, deepseek_fp8_cache(bytes), slot_mapping(slots));
  const Dense<bfloat16***, TypeParam> k_out("k", 2, 1, 64);
  const Dense<bfloat16***, TypeParam> latent_out("latent", 2, 1, 512);
  gather_kv_cache(exec, k_out, latent_out, deepseek_fp8_cache(bytes), slot_mapping(slots));
  EXPECT_EQ(values_of(k_out), values_of(k_rope));
  EXPECT_EQ(values_of(latent_out), values_of(latent));
}

TYPED_TEST(KnownValues, AViewWithoutALayoutWorks) {
  const TypeParam exec;
  const Kokkos::View<float***, TypeParam> plain("q", 3, 2, 4);
  const Kokkos::View<float***, Kokkos::LayoutLeft, TypeParam> left("k", 3, 2, 4);
  Kokkos::deep_copy(plain, 2);
  Kokkos::deep_copy(left, 2);
  const auto table = make_table(exec, Frequencies{{0, 0}, 1.5}, 1);
  apply_rope(exec, plain, left, table_angles(table, indices<TypeParam>({0, 0, 0})));
  EXPECT_THAT(values_of(plain), Each(3));
  EXPECT_THAT(values_of(left), Each(3));
}

TYPED_TEST(KnownValues, BatchesAndFlatHeadsNeedNoCopy) {
  const TypeParam exec;
  const auto batch = filled<float***, TypeParam>({1, 0}, 2, 2, 4);
  const auto positions = filled<int**, TypeParam>({0, 1, 1, 0}, 2, 2);
  const auto table = make_table(exec, Frequencies{{std::numbers::pi}}, 2);
  apply_rope(exec, split_heads(merge_tokens(batch), 2),
             table_angles(table, merge_tokens(positions)));
  EXPECT_THAT(values_of(batch), near({1, 0, 1, 0, -1, 0, -1, 0, -1, 0, -1, 0, 1, 0, 1, 0}, 1e-7));
}

template <class Half, class Exec>
void expect_quarter_turn() {
  const auto q = filled<Half***, Exec, float>({1.5F, 0.25F}, 1, 1, 2);
  apply_rope(Exec(), q,
             token_angles(filled<float**, Exec>({0}, 1, 1), filled<float**, Exec>({1}, 1, 1)));
  EXPECT_EQ(static_cast<float>(elements_of(q)[0]), -0.25F);
  EXPECT_EQ(static_cast<float>(elements_of(q)[1]), 1.5F);
}

TYPED_TEST(KnownValues, KokkosAndVendorsHalfTypesWork) {
  expect_quarter_turn<detail::KokkosHalf, TypeParam>();
  expect_quarter_turn<detail::KokkosBHalf, TypeParam>();
#if defined(KOKKOS_ENABLE_CUDA)
  expect_quarter_turn<__half, TypeParam>();
  expect_quarter_turn<__nv_bfloat16, TypeParam>();
#elif defined(KOKKOS_ENABLE_HIP)
  expect_quarter_turn<__half, TypeParam>();
  expect_quarter_turn<hip_bfloat16, TypeParam>();
#elif defined(KOKKOS_ENABLE_SYCL)
  expect_quarter_turn<sycl::half, TypeParam>();
  expect_quarter_turn<sycl::ext::oneapi::bfloat16, TypeParam>();
#endif
}

}  // namespace
}  // namespace ropewalk::test
