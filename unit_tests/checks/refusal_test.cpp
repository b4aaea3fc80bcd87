#include <cmath>

#include "support/refusal.hpp"
#include "support/views.hpp"

namespace ropewalk::test {
namespace {

using Default = Kokkos::DefaultExecutionSpace;
using Host = Kokkos::DefaultHostExecutionSpace;
using Kokkos::ALL;

template <class On>
struct Layer : testing::Test {
  On exec;
  Dense<float***, On> q = filled<float***, On>({1}, 4, 2, 8);
  Dense<float***, On> k = filled<float***, On>({1}, 4, 2, 8);
  Dense<float***, On> v = filled<float***, On>({1}, 4, 2, 8);
  Dense<float****, On> keys = filled<float****, On>({1}, 3, 2, 2, 8);
  Dense<float****, On> values = filled<float****, On>({1}, 3, 2, 2, 8);
  Dense<float**, On> table = make_table(exec, make_frequencies(8, 100), 6);
  Dense<std::int64_t*, On> ids = indices<On>({1, 2, 3, 5});
  Angles<typename On::memory_space> angles = table_angles(table, ids);
  PagedCache<typename On::memory_space> cache = paged_cache(nhd_pages(keys), nhd_pages(values));

  void TearDown() override {
    for (const auto& contents : {values_of(q), values_of(k), values_of(keys), values_of(values)}) {
      EXPECT_THAT(contents, testing::Each(1)) << "a refused call wrote something";
    }
  }
};

using Refusal = Layer<Default>;
using HostIndex = Layer<Host>;

TEST_F(Refusal, NamesTheOperationTheArgumentAndBothValues) {
  EXPECT_REFUSED("ropewalk::apply_rope: k has 3 tokens; it needs 4 to match q",
                 apply_rope(exec, q, Kokkos::subview(k, std::pair(0, 3), ALL, ALL), angles));
}

TEST_F(Refusal, Rope) {
  EXPECT_REFUSED("positions has 2 tokens",
                 apply_rope(exec, q, table_angles(table, indices<Default>({0, 1}))));
  EXPECT_REFUSED("plus rotary_offset, 1", apply_rope(exec, q, k, angles, {.rotary_offset = 1}));
  EXPECT_REFUSED("rotary_offset is -2", apply_rope(exec, q, k, angles, {.rotary_offset = -2}));
  EXPECT_REFUSED("pairing is 7",
                 apply_rope(exec, q, k, angles, {.pairing = static_cast<Pairing>(7)}));
  EXPECT_REFUSED("store_k is false", apply_rope(exec, q, k, angles, {.store_k = false}));
  EXPECT_REFUSED("k has type float16",
                 apply_rope(exec, q, Dense<float16***, Default>("k", 4, 2, 8), angles));
  EXPECT_REFUSED("3 columns; it needs an even number",
                 apply_rope(exec, q, table_angles(Dense<float**, Default>("odd", 6, 3), ids)));
  EXPECT_REFUSED("the table has type float64",
                 apply_rope(exec, q, table_angles(Dense<double**, Default>("wide", 6, 8), ids)));
  EXPECT_REFUSED("rotary width of 0", apply_rope(exec, q, decltype(angles){}));
}

TEST_F(Refusal, TheHadamardTransform) {
  const auto slots = slot_mapping(ids);
  EXPECT_REFUSED("block is 6; it needs a power of two", apply_hadamard(exec, q, 6));
  EXPECT_REFUSED("block is 0", apply_hadamard(exec, q, 0));
  EXPECT_REFUSED("to divide a head's 8", apply_rope(exec, q, k, angles, {.hadamard = 16}));
  EXPECT_REFUSED("block is -8", with_hadamard(cache, 8, -8));
  EXPECT_REFUSED("has a transform already", with_hadamard(with_hadamard(cache, 8), 0, 8));
  EXPECT_REFUSED("the cache needs it too",
                 rope_and_cache(exec, q, k, v, angles, cache, slots, {.hadamard = 8}));
  EXPECT_REFUSED("a backward pass takes neither",
                 apply_rope_backward(exec, q, angles, {.hadamard = 8}));
}

TEST_F(Refusal, Sums) {
  const Dense<float*, Default> sums("sums", 4);
  const auto normalise = [&](const RmsNorm& norm) { apply_rms_norm(exec, q, norm); };
  EXPECT_REFUSED("q_sums has 3 tokens", sum_squares(exec, q, Dense<float*, Default>("few", 3)));
  EXPECT_REFUSED("q_sums has type float64",
                 sum_squares(exec, q, Dense<double*, Default>("wide", 4)));
  EXPECT_REFUSED("k_sums overlaps q_sums", sum_squares(exec, q, k, sums, sums));
  EXPECT_REFUSED("need across_heads", normalise({.sums = sums, .total_width = 32}));
  EXPECT_REFUSED("needs sums", normalise({.across_heads = true, .total_width = 32}));
  for (const std::int64_t width : {0, 8, 20})
    EXPECT_REFUSED("has total_width",
                   normalise({.across_heads = true, .sums = sums, .total_width = width}));
}

TEST_F(Refusal, AnOutputThatChoosesItsScales) {
  const Dense<std::uint8_t***, Default> bytes("bytes", 4, 2, 8);
  const Dense<float**, Default> scales("scales", 4, 2), other("other", 4, 3);
  const auto out = quantised(bytes, scales, formats::vllm_fp8);
  EXPECT_REFUSED("the scales are for 3 heads", into(quantised(bytes, other, formats::vllm_fp8), q));
  EXPECT_REFUSED("the factors are for 3 heads", quantised(bytes, scales, formats::vllm_fp8, other));
  EXPECT_REFUSED("scales are float32",
                 quantised(bytes, bytes, {.group_width = 1, .scale = ScaleFormat::e8m0}, scales));
  EXPECT_REFUSED(
      "q's output has 4 tokens; it needs 3",
      apply_rms_norm(exec, into(out, Kokkos::subview(q, std::pair(0, 3), ALL, ALL)), {}));
  EXPECT_REFUSED("goes both to a cache and into fp8 or a format",
                 rope_and_cache(exec, q, into(out, k), v, angles, cache, slot_mapping(ids)));
}

TEST_F(Refusal, AdaptersAndAxes) {
  const auto stacked = make_stacked_table(exec, make_frequencies(8, 100), 6, {1, 2});
  EXPECT_REFUSED("need by_adapter", apply_rope(exec, q, table_angles(stacked, ids)));
  EXPECT_REFUSED("a plain table has no adapters",
                 apply_rope(exec, q, table_angles(table, ids, by_adapter(ids))));
  EXPECT_REFUSED("adapter is 2", (void)stacked.row_offset(2));
  const auto axes = filled<int**, Default>({0}, 3, 4);
  EXPECT_REFUSED(
      "the axis map has 3 pairs; it needs 4",
      apply_rope(exec, q, table_angles(table, multi_axis_positions(axes, AxisMap({0, 1, 2})))));
  EXPECT_REFUSED("positions has 3 axes; it needs 4",
                 apply_rope(exec, q,
                            table_angles(table, multi_axis_positions(
                                                    axes, AxisMap::sectioned({1, 1, 1, 1})))));
}

TEST_F(Refusal, MoreRowsOfPositionsThanAxes) {
  const auto rotate = [&](int rows, const AxisMap& map) {
    const auto zeros = filled<int**, Default>({0}, rows, 4);
    apply_rope(exec, q, table_angles(table, multi_axis_positions(zeros, map)));
  };
  EXPECT_REFUSED("positions has 4 axes; it needs 3", rotate(4, AxisMap::interleaved({2, 1, 1})));
  EXPECT_REFUSED("positions has 4 axes; it needs 3", rotate(4, AxisMap({0, 1, 2, 0})));
  EXPECT_REFUSED("positions has 3 axes; it needs 2", rotate(3, AxisMap::sectioned({2, 2})));
  EXPECT_REFUSED("axes is 1; it needs to be from 2 to 4", AxisMap({0, 1}, 1));
  EXPECT_NO_THROW(rotate(3, AxisMap({0, 0, 1, 1})));
  EXPECT_NO_THROW(rotate(4, AxisMap({0, 0, 1, 1}, 4)));
}

TEST_F(Refusal, HarmfulOverlap) {
  EXPECT_REFUSED("k overlaps q", apply_rope(exec, q, q, angles));
  EXPECT_REFUSED("k overlaps q",
                 apply_rope(exec, q, Kokkos::subview(q, ALL, std::pair(1, 2), ALL), angles));
  EXPECT_REFUSED("overlaps", apply_rope(exec, into(k, q), k, angles));
  EXPECT_REFUSED(
      "the value cache overlaps the key cache",
      write_kv_cache(exec, k, v, paged_cache(nhd_pages(keys), nhd_pages(keys)), slot_mapping(ids)));
  using Strided = Kokkos::View<float***, Kokkos::LayoutStride, Default>;
  EXPECT_REFUSED(
      "two of its elements at one address",
      apply_rope(exec, Strided(q.data(), Kokkos::LayoutStride(4, 8, 2, 8, 8, 1)), angles));
}

TEST_F(Refusal, Caches) {
  const Dense<float****, Default> narrow("narrow", 3, 2, 2, 4);
  const Dense<float****, Default> few("few", 2, 2, 2, 8);
  EXPECT_REFUSED("the key cache has 2 heads of 4 channels; it needs 2 of 8",
                 write_kv_cache(exec, k, v, paged_cache(nhd_pages(narrow), nhd_pages(values)),
                                slot_mapping(ids)));
  EXPECT_REFUSED(
      "the value cache has 2 pages; it needs 3",
      write_kv_cache(exec, k, v, paged_cache(nhd_pages(keys), nhd_pages(few)), slot_mapping(ids)));
  EXPECT_REFUSED("slots has 5 entries; it needs at most 4",
                 rope_and_cache(exec, q, k, v, angles, cache,
                                slot_mapping(indices<Default>({0, 1, 2, 3, 4}))));
  EXPECT_REFUSED(
      "the block table has 3 sequences; it needs 4",
      write_kv_cache(exec, k, v, cache, block_table(filled<int**, Default>({0}, 3, 1), ids)));
  EXPECT_REFUSED(
      "cu_seqlens has 4 entries; it needs 5",
      write_kv_cache(exec, k, v, cache, block_table(filled<int**, Default>({0}, 4, 1), ids, ids)));
  EXPECT_REFUSED("latent_width is 9", mla_cache(k, 9));
  EXPECT_REFUSED("656", deepseek_fp8_cache(Dense<std::uint8_t***, Default>("short", 1, 1, 576)));
}

TEST_F(Refusal, NormsAndScales) {
  for (const double epsilon : {-1e-6, double{INFINITY}, double{NAN}}) {
    EXPECT_REFUSED("needs to be finite and at least 0",
                   apply_rms_norm(exec, q, {.epsilon = epsilon}));
  }
  const auto three = filled<float*, Default>({1}, 3);
  EXPECT_REFUSED("q_norm has 3 weights; it needs 8", apply_rms_norm(exec, q, {.weight = three}));
  EXPECT_REFUSED("k_norm is set", apply_rope(exec, q, angles, {.k_norm = RmsNorm{}}));
  const Dense<float8_e4m3***, Default> bytes("bytes", 4, 2, 8);
  EXPECT_REFUSED("it needs 1 or 2", apply_rope(exec, into(scaled(bytes, three), q), angles));
  for (const double scale : {0.0, 1e-60, 1e60, double{NAN}}) {
    EXPECT_REFUSED("needs to be finite and not 0",
                   apply_rope(exec, into(scaled(bytes, scale), q), angles));
  }
}

TEST_F(Refusal, Concats) {
  const Dense<float***, Default> whole("whole", 4, 2, 16);
  EXPECT_REFUSED("k_rope has 2 heads; it needs 1", concat_mla_k(exec, whole, k, v));
  EXPECT_REFUSED("q has 8 channels; it needs 16", concat_mla_q(exec, q, k, v));
}

TEST_F(Refusal, Reshapes) {
  const Dense<float**, Default> flat("flat", 4, 10);
  EXPECT_REFUSED("head_size is 4", split_heads(flat, 4));
  EXPECT_REFUSED("needs to divide the width, 10", split_qkv(flat, 2, 1));
  EXPECT_REFUSED("Use LayoutRight",
                 merge_tokens(Kokkos::View<int**, Kokkos::LayoutLeft>("ids", 2, 3)));
}

TEST_F(Refusal, AbsurdTables) {
  EXPECT_REFUSED("computed_angles needs no table",
                 make_table(exec, make_frequencies(128, 1e4), 1LL << 40));
  EXPECT_REFUSED("a factor is 0", make_stacked_table(exec, make_frequencies(8, 1e4), 4, {1, 0}));
  EXPECT_REFUSED("a frequency is nan", make_phase_steps(exec, Frequencies{{NAN}}));
}

TEST_F(HostIndex, ThrowsBeforeWritingAnything) {
  const auto late = indices<Host>({0, 1, 2, 6});
  EXPECT_EQ(refusal_of<IndexError>([&] { apply_rope(exec, q, k, table_angles(table, late)); }),
            "ropewalk::apply_rope: token 3 has position 6; it must be from 0 to 5");
  EXPECT_REFUSED("token 3 has slot 6",
                 rope_and_cache(exec, q, k, v, angles, cache, slot_mapping(late)));
  const auto pages = filled<int**, Host>({0, 1, 2, 3}, 4, 1);
  const auto ones = indices<Host>({1, 1, 1, 1});
  EXPECT_REFUSED("token 3 has page 3",
                 rope_and_cache(exec, q, k, v, angles, cache, block_table(pages, ones)));
  EXPECT_REFUSED("token 0 has length -1",
                 rope_and_cache(exec, q, k, v, angles, cache,
                                block_table(pages, indices<Host>({-1, 1, 1, 1}))));
}

TEST_F(HostIndex, APrefillsLengthsMustIncludeItsTokens) {
  const auto slots =
      block_table(filled<int**, Host>({0, 1}, 1, 2), indices<Host>({0}), indices<Host>({0, 4}));
  EXPECT_REFUSED("token 0 has length 0; it must be from 4",
                 write_kv_cache(exec, k, v, cache, slots));
}

TEST_F(HostIndex, APositionMayNotRunIntoTheNextAdapter) {
  const auto stacked = make_stacked_table(exec, make_frequencies(8, 100), 5, {1, 2});
  const auto zeros = indices<Host>({0, 0, 0, 0});
  EXPECT_REFUSED("position 5; it must be from 0 to 4",
                 apply_rope(exec, q, table_angles(stacked, ids, by_adapter(zeros))));
  EXPECT_REFUSED("position 5; it must be from 0 to 4",
                 apply_rope(exec, q, table_angles(stacked, ids, by_row_offset(zeros))));
}

TEST_F(Refusal, AStatusKeepsOneOffenderUntilItIsTaken) {
  Status status;
  const auto x = filled<float***, Default>({1}, 4, 2, 8);
  apply_rope(exec, x, table_angles(table, indices<Default>({0, 0, 77, 0})), {.status = &status});
  exec.fence();
  EXPECT_FALSE(status.ok());
  EXPECT_EQ(to_string(status.take(exec)),
            "1 token was skipped for an index out of range: token 2 has position 77");
  EXPECT_TRUE(status.ok());
}

TEST(DeviceIndexDeathTest, AbortsWithoutAStatus) {
  if (kIsHost<Default>) GTEST_SKIP() << "this Kokkos has no device";
  const auto rotate_at_a_bad_position = [] {
    const auto table = make_table(Default(), make_frequencies(8, 100), 6);
    apply_rope(Default(), filled<float***, Default>({1}, 1, 1, 8),
               table_angles(table, indices<Default>({6})));
    Kokkos::fence();
  };
  EXPECT_DEATH(rotate_at_a_bad_position(), "ropewalk: an index is out of range");
}

}  // namespace
}  // namespace ropewalk::test
