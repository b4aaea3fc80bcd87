#include <cmath>
#include <cstddef>
#include <cstdint>
#include <ropewalk/device.hpp>

#include "support/refusal.hpp"
#include "support/views.hpp"

namespace ropewalk::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// Four pages of two slots, with one channel in each.
template <class Exec>
struct SmallCache {
  Exec exec;
  Dense<float****, Exec> keys = filled<float****, Exec>({0}, 4, 2, 1, 1);
  PagedCache<typename Exec::memory_space> cache =
      paged_cache(nhd_pages(keys), nhd_pages(filled<float****, Exec>({0}, 4, 2, 1, 1)));

  /// Token t has the value t + 1.
  BadIndices write(int tokens, const Slots<typename Exec::memory_space>& slots) const {
    const auto k = filled<float***, Exec>({1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, tokens, 1, 1);
    Status status;
    write_kv_cache(exec, k, k, cache, slots, {.status = &status});
    return status.take(exec);
  }

  [[nodiscard]] std::string complaint(int tokens,
                                      const Slots<typename Exec::memory_space>& slots) const {
    return refusal_of<IndexError>([&] { check_slots(exec, tokens, cache, slots); });
  }
};

ROPEWALK_SPACE_SUITE(Indices);

TYPED_TEST(Indices, AnUnsignedSlotIsNeverPadding) {
  const SmallCache<TypeParam> c;
  EXPECT_EQ(c.write(2, slot_mapping(indices<TypeParam, unsigned>({7, -1}))).value, 4294967295);
  EXPECT_EQ(c.write(2, slot_mapping(indices<TypeParam, std::size_t>({INT64_MIN, 1}))).count, 1);
  EXPECT_THAT(values_of(c.keys), ElementsAre(0, 2, 0, 0, 0, 0, 0, 1));
}

TYPED_TEST(Indices, AnUnsignedPositionUsesAll32Bits) {
  const TypeParam exec;
  const auto q = filled<float***, TypeParam>({1, 0}, 1, 1, 2);
  apply_rope(exec, q,
             computed_angles(make_phase_steps(exec, Frequencies{{1}}),
                             indices<TypeParam, unsigned>({3'000'000'000})));
  EXPECT_THAT(values_of(q), near({std::cos(3e9), std::sin(3e9)}, 2e-6));
}

TYPED_TEST(Indices, ASequenceOfLengthZeroIsPadding) {
  const SmallCache<TypeParam> c;
  const auto table = filled<int**, TypeParam>({1, -1, 0}, 3, 1);
  EXPECT_EQ(c.write(3, block_table(table, indices<TypeParam>({2, 0, 0}))).count, 0);
  EXPECT_THAT(values_of(c.keys), ElementsAre(0, 0, 0, 1, 0, 0, 0, 0));
  const auto prefill =
      block_table(table, indices<TypeParam>({2, 0, 1}), indices<TypeParam>({0, 2, 4, 5}));
  EXPECT_EQ(c.write(5, prefill).count, 0);
  EXPECT_THAT(values_of(c.keys), ElementsAre(5, 0, 1, 2, 0, 0, 0, 0));
}

TYPED_TEST(Indices, CuSeqlensThatFallAnywhereAreReported) {
  const SmallCache<TypeParam> c;
  const auto table = make_table(c.exec, make_frequencies(2, 100), 16);
  for (const auto& [tokens, entries] :
       std::vector<std::pair<int, std::vector<std::int64_t>>>{{10, {0, 3, 5, 2}},
                                                              {5, {0, 3, 5, 0, 0}},
                                                              {8, {0, 5, 3, 8}},
                                                              {2, {0, 1, 1, 1, 1, 2, 1, 2}}}) {
    const auto cu_seqlens = indices<TypeParam>(entries);
    const auto eights = filled<int*, TypeParam>({8}, entries.size() - 1);
    const auto slots =
        block_table(filled<int**, TypeParam>({-1}, eights.size(), 4), eights, cu_seqlens);
    EXPECT_EQ(c.write(tokens, padded(slots)).kind, IndexKind::length);
    EXPECT_THAT(c.complaint(tokens, slots), HasSubstr("cu_seqlens must never fall"));
    Status status;
    apply_rope(c.exec, filled<float***, TypeParam>({1}, tokens, 1, 2),
               table_angles(table, padded(ragged_positions(cu_seqlens, eights))),
               {.status = &status});
    EXPECT_EQ(status.take(c.exec).kind, IndexKind::length);
  }
}

TYPED_TEST(Indices, PageListsPlaceTheLastTokensOfEachSequence) {
  const SmallCache<TypeParam> c;
  const auto indptr = indices<TypeParam, int>({0, 2, 2, 3});
  const auto pages = indices<TypeParam>({3, 1, 0});
  const auto last_page_len = indices<TypeParam, unsigned>({1, 0, 2});
  EXPECT_EQ(c.write(3, page_lists(indptr, pages, last_page_len)).count, 0);
  EXPECT_THAT(values_of(c.keys), ElementsAre(0, 3, 1, 0, 0, 0, 0, 0));
  const auto prefill = page_lists(indptr, pages, last_page_len, indices<TypeParam>({0, 2, 3, 5}));
  EXPECT_EQ(c.write(5, prefill).count, 0);
  EXPECT_THAT(values_of(c.keys), ElementsAre(4, 5, 2, 0, 0, 0, 0, 1));
  EXPECT_NO_THROW(check_slots(c.exec, 5, c.cache, prefill));
}

TYPED_TEST(Indices, BadPageListsAreReportedAndNeverFollowed) {
  const SmallCache<TypeParam> c;
  const auto expect_bad = [&](std::int64_t begin, std::int64_t end, std::int64_t last_page_len,
                              const std::string& words) {
    const auto slots = page_lists(indices<TypeParam>({begin, end}), indices<TypeParam>({0, 4}),
                                  indices<TypeParam>({last_page_len}), indices<TypeParam>({0, 2}));
    EXPECT_THAT(to_string(c.write(2, slots)), HasSubstr(words));
    EXPECT_THAT(c.complaint(2, slots), HasSubstr(words));
  };
  expect_bad(-1, 1, 2, "has indptr -1");
  expect_bad(0, 3, 2, "has indptr 3");
  expect_bad(1, 0, 2, "has indptr 0");
  expect_bad(0, 1, 0, "has last_page_len 0");
  expect_bad(0, 1, 3, "has last_page_len 3");
  expect_bad(0, 1, 1, "has length 1");
  expect_bad(1, 2, 2, "has page 4");
  EXPECT_THAT(values_of(c.keys), testing::Each(0));
  const auto one = indices<TypeParam>({1});
  EXPECT_REFUSED("indptr has 1 entries; it needs 2, one more than last_page_len",
                 c.write(1, page_lists(one, one, one)));
}

TYPED_TEST(Indices, ACacheHasValuesExactlyIfTheCallHasV) {
  const SmallCache<TypeParam> c;
  const auto k = filled<float***, TypeParam>({7}, 1, 1, 1);
  const auto slots = slot_mapping(indices<TypeParam>({1}));
  const auto keys_alone = paged_cache(nhd_pages(c.keys));
  EXPECT_REFUSED("v is left out", write_kv_cache(c.exec, k, c.cache, slots));
  EXPECT_REFUSED("holds keys alone", write_kv_cache(c.exec, k, k, keys_alone, slots));
  EXPECT_THAT(values_of(c.keys), testing::Each(0));
  write_kv_cache(c.exec, k, keys_alone, slots);
  EXPECT_THAT(values_of(c.keys), ElementsAre(0, 7, 0, 0, 0, 0, 0, 0));
}

TYPED_TEST(Indices, CheckSlotsFindsTwoTokensWithOneSlot) {
  const SmallCache<TypeParam> c;
  EXPECT_NO_THROW(
      check_slots(c.exec, 4, c.cache, slot_mapping(indices<TypeParam>({5, -1, 0, -1}))));
  const auto strided =
      Kokkos::subview(filled<int**, TypeParam>({0, 5, 1, 2, 2, 5}, 3, 2), Kokkos::ALL, 1);
  EXPECT_THAT(c.complaint(3, slot_mapping(strided)), HasSubstr("tokens 0 and 2 both have slot 5"));
  const auto shared_page = filled<int**, TypeParam>({3, 1, 3, 1}, 2, 2);
  EXPECT_NO_THROW(
      check_slots(c.exec, 2, c.cache, block_table(shared_page, indices<TypeParam>({3, 4}))));
  EXPECT_THAT(c.complaint(3, block_table(shared_page, indices<TypeParam>({3, 4}),
                                         indices<TypeParam>({0, 1, 3}))),
              HasSubstr("tokens 0 and 1 both have slot 2"));
}

TYPED_TEST(Indices, CheckSlotsReadsIndicesThatLieFarApart) {
  const SmallCache<TypeParam> c;
  const Dense<int**, TypeParam> wide("wide", 3, 50'000);
  const auto column = Kokkos::subview(wide, Kokkos::ALL, 49'999);
  for (int token = 0; token < 3; ++token)
    Kokkos::deep_copy(Kokkos::subview(wide, token, 49'999), token == 1 ? 4 : 6);
  EXPECT_THAT(c.complaint(3, slot_mapping(column)), HasSubstr("tokens 0 and 2 both have slot 6"));
  using Left = Kokkos::View<int**, Kokkos::LayoutLeft, typename TypeParam::memory_space>;
  const auto pages = filled<int*, TypeParam>({0, 3, 3, 2}, 4);
  EXPECT_THAT(c.complaint(2, block_table(Left(pages.data(), 2, 2), indices<TypeParam>({3, 1}))),
              HasSubstr("tokens 0 and 1 both have slot 6"));
}

TYPED_TEST(Indices, CheckSlotsFindsTokensThatNothingCovers) {
  const SmallCache<TypeParam> c;
  const auto table = filled<int**, TypeParam>({0, 1, 2, 3}, 2, 2);
  const auto lengths = indices<TypeParam>({3, 4});
  EXPECT_THAT(c.complaint(7, block_table(table, lengths)),
              HasSubstr("nothing covers tokens 2 to 6"));
  const auto prefill = block_table(table, lengths, indices<TypeParam>({0, 3, 7}));
  EXPECT_NO_THROW(check_slots(c.exec, 7, c.cache, prefill));
  EXPECT_THAT(c.complaint(9, prefill), HasSubstr("nothing covers tokens 7 to 8"));
  EXPECT_THAT(c.complaint(3, slot_mapping(indices<TypeParam>({1, 1}))),
              HasSubstr("would race; and nothing covers tokens 2 to 2"));
  EXPECT_THAT(c.complaint(1, slot_mapping(indices<TypeParam>({8}))),
              HasSubstr("token 0 has slot 8"));
  EXPECT_NO_THROW(check_slots(c.exec, 9, c.cache, padded(prefill)));
  EXPECT_THAT(c.complaint(6, padded(prefill)), HasSubstr("the entry 7 of cu_seqlens"));
  EXPECT_REFUSED("tokens is -1", check_slots(c.exec, -1, c.cache, prefill));
}

ROPEWALK_SPACE_SUITE(Lifetime);

TYPED_TEST(Lifetime, AnglesKeepTemporariesAlive) {
  const TypeParam exec;
  const auto angles = table_angles(make_table(exec, Frequencies{{1}}, 4), indices<TypeParam>({3}));
  const auto q = filled<float***, TypeParam>({1, 0}, 1, 1, 2);
  apply_rope(exec, q, angles);
  EXPECT_THAT(values_of(q), near({std::cos(3.0), std::sin(3.0)}, 1e-6));
}

constexpr RmsNorm kConstantNorm{.epsilon = 1};
static_assert(kConstantNorm.epsilon == 1);

// Were a View to be freed that late, Kokkos would abort the program at its exit.
TYPED_TEST(Lifetime, SlotsMayOutliveKokkos) {
  static Slots<typename TypeParam::memory_space> kept;
  const auto ids = indices<TypeParam>({0});
  kept = slot_mapping(ids);
  EXPECT_EQ(ids.use_count(), 2);
}

TYPED_TEST(Lifetime, EachArgumentIsHeldUntilTheLastCopyGoes) {
  const auto ids = indices<TypeParam>({0, 1});
  const auto rows = filled<int**, TypeParam>({0}, 1, 1);
  const auto reals = filled<float**, TypeParam>({0}, 1, 2);
  const Dense<float8_e4m3****, TypeParam> pages("pages", 1, 1, 1, 1);
  const Dense<float8_e4m3***, TypeParam> entries("entries", 1, 1, 656);
  const auto scale = filled<float*, TypeParam>({1}, 1);
  const auto holds = [&] {
    return ids.use_count() + rows.use_count() + reals.use_count() + pages.use_count() +
           entries.use_count() + scale.use_count() - 6;
  };
  const auto expect_holds = [&](int arguments, const auto& make) {
    auto object = make();
    EXPECT_EQ(holds(), arguments);
    auto copy = object;
    object = {};
    EXPECT_EQ(holds(), arguments);
    copy = object;
    EXPECT_EQ(holds(), 0);
  };
  expect_holds(4,
               [&] { return table_angles(reals, ragged_positions(ids, ids), by_row_offset(ids)); });
  expect_holds(3, [&] {
    return table_angles(reals, multi_axis_positions(rows, AxisMap({0})), by_adapter(ids));
  });
  expect_holds(2, [&] { return token_angles(reals, reals); });
  expect_holds(1, [&] { return slot_mapping(ids); });
  expect_holds(2, [&] { return block_table(rows, ids); });
  expect_holds(3, [&] { return block_table(rows, ids, ids); });
  expect_holds(4, [&] { return page_lists(ids, ids, ids, ids); });
  expect_holds(1, [&] { return paged_cache(nhd_pages(pages)); });
  expect_holds(
      3, [&] { return paged_cache(nhd_pages(scaled(pages, scale)), hnd_pages(scaled(pages, 2))); });
  expect_holds(2, [&] { return mla_cache(scaled(entries, scale), 512); });
  expect_holds(1, [&] { return deepseek_fp8_cache(entries); });
  expect_holds(3, [&] { return RmsNorm{.weight = reals, .bias = scale, .sums = scale}; });
  expect_holds(3, [&] { return Gradients{{bshd(pages), reals}, {}, scale}; });
  const Dense<float***, TypeParam> q("q", 1, 1, 656), chosen("chosen", 1, 1, 1);
  expect_holds(2, [&] { return into(scaled(entries, scale), q); });
  const Dense<std::uint8_t****, TypeParam> fp4("fp4", 1, 1, 1, 8);
  const auto nvfp4 = [&] {
    const auto side = nhd_pages(quantised(fp4, scaled(pages, scale), formats::nvfp4));
    return paged_cache(side, side);
  };
  expect_holds(4, nvfp4);
  expect_holds(4, [&] { return device::keys_of<float>(TypeParam(), nvfp4()); });
  EXPECT_EQ(fp4.use_count(), 1);
  const auto factors = Kokkos::subview(reals, Kokkos::ALL, std::pair(0, 1));
  const auto output = into(quantised(entries, chosen, formats::vllm_fp8, factors), q);
  EXPECT_EQ(q.use_count() + chosen.use_count() + entries.use_count() + reals.use_count(), 9);
}

}  // namespace
}  // namespace ropewalk::test
