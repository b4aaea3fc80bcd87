// Every token has a slot and a sequence, unless the caller says that the rest is padding.
#include "support/refusal.hpp"
#include "support/views.hpp"

namespace ropewalk::test {
namespace {

using Bounds = std::vector<std::int64_t>;

/// Eight tokens, whose keys are 1 to 8, and a page of eight slots for each sequence.
template <class Exec>
struct EightTokens {
  Exec exec;
  Dense<float****, Exec> keys{"keys", 4, 8, 1, 2};
  Dense<float****, Exec> batch =
      filled<float****, Exec>({1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 8, 8}, 2, 4, 1, 2);
  Dense<float***, Exec> k{batch.data(), 8, 1, 2};
  PagedCache<typename Exec::memory_space> cache = paged_cache(nhd_pages(keys));
  PhaseSteps<typename Exec::memory_space> steps = make_phase_steps(exec, Frequencies{{0}});

  /// The same count for a block table and for ragged positions.
  template <class K>
  std::int64_t skipped(const K& tokens, const Bounds& bounds, bool is_padded,
                       IndexKind kind) const {
    Bounds lengths;
    for (std::size_t b = 1; b < bounds.size(); ++b) lengths.push_back(bounds[b] - bounds[b - 1]);
    const auto slots = block_table(filled<int**, Exec>({0, 1, 2, 3}, lengths.size(), 1),
                                   indices<Exec>(lengths), indices<Exec>(bounds));
    const auto positions = ragged_positions(indices<Exec>(bounds), indices<Exec>(lengths));
    Status status;
    write_kv_cache(exec, tokens, cache, is_padded ? padded(slots) : slots, {&status});
    const BadIndices bad = status.take(exec);
    EXPECT_EQ(bad.kind, kind) << to_string(bad);
    apply_rope(exec, tokens, computed_angles(steps, is_padded ? padded(positions) : positions),
               {.status = &status});
    EXPECT_EQ(status.take(exec).count, bad.count);
    return bad.count;
  }

  [[nodiscard]] std::vector<double> page(int number) const {
    std::vector<double> found(4);
    for (int slot = 0; slot < 4; ++slot) found[slot] = values_of(keys)[16 * number + 2 * slot];
    return found;
  }
};

ROPEWALK_SPACE_SUITE(Coverage);

TYPED_TEST(Coverage, TooFewEntriesAreRefusedUnlessTheRestIsPadding) {
  const EightTokens<TypeParam> c;
  const auto one = indices<TypeParam>({1});
  const auto distances = computed_angles(c.steps, filled<int*, TypeParam>({1}, 8));
  for (const auto& slots :
       {slot_mapping(one),
        block_table(filled<int**, TypeParam>({0}, 1, 1), indices<TypeParam>({2})),
        page_lists(indices<TypeParam>({0, 1}), indices<TypeParam>({0}), indices<TypeParam>({2}))}) {
    Kokkos::deep_copy(c.keys, 0);
    const char* words = "1 entries for the 8 tokens";
    EXPECT_REFUSED(words, write_kv_cache(c.exec, c.k, c.cache, slots));
    EXPECT_REFUSED(words, gather_kv_cache(c.exec, c.k, c.cache, slots));
    EXPECT_REFUSED(words, shift_keys(c.exec, distances, c.cache, slots));
    EXPECT_THAT(values_of(c.keys), testing::Each(0));
    write_kv_cache(c.exec, c.k, c.cache, padded(slots));
    EXPECT_THAT(c.page(0), testing::ElementsAre(0, 1, 0, 0));
  }
}

TYPED_TEST(Coverage, TokensAfterTheLastSequenceAreBadUnlessTheyArePadding) {
  const EightTokens<TypeParam> c;
  EXPECT_EQ(c.skipped(c.k, {0, 2, 5}, false, IndexKind::uncovered), 3);
  EXPECT_EQ(c.skipped(c.k, {0, 2, 5}, true, IndexKind::none), 0);
  EXPECT_THAT(c.page(1), testing::ElementsAre(3, 4, 5, 0));
}

TYPED_TEST(Coverage, CuSeqlensStartAtZeroAndEndWithinTheTokens) {
  const EightTokens<TypeParam> c;
  for (const bool is_padded : {false, true}) {
    EXPECT_EQ(c.skipped(c.k, {0, 4, 9}, is_padded, IndexKind::cu_seqlens), 8);
    EXPECT_EQ(c.skipped(c.k, {2, 4, 8}, is_padded, IndexKind::cu_seqlens), 8);
  }
  EXPECT_THAT(values_of(c.keys), testing::Each(0));
}

TYPED_TEST(Coverage, ASequenceKeepsToItsRowOfABatch) {
  const EightTokens<TypeParam> c;
  EXPECT_EQ(c.skipped(bshd(c.batch), {0, 2, 6}, true, IndexKind::cu_seqlens), 4);
  EXPECT_EQ(c.skipped(bshd(c.batch), {0, 2, 4}, true, IndexKind::cu_seqlens), 2);
  EXPECT_EQ(c.skipped(bshd(c.batch), {0, 2, 4, 4}, true, IndexKind::cu_seqlens), 2);
  EXPECT_EQ(c.skipped(bshd(c.batch), {0, 3, 5, 8}, false, IndexKind::cu_seqlens), 2);
  EXPECT_EQ(c.skipped(bshd(c.batch), {0, 8}, false, IndexKind::cu_seqlens), 8);
  Kokkos::deep_copy(c.keys, 0);
  EXPECT_EQ(c.skipped(bshd(c.batch), {0, 4, 6}, true, IndexKind::none), 0);
  EXPECT_THAT(c.page(1), testing::ElementsAre(5, 6, 0, 0));
  EXPECT_EQ(c.skipped(bshd(c.batch), {0, 1, 4, 8}, false, IndexKind::none), 0);
  EXPECT_THAT(c.page(2), testing::ElementsAre(5, 6, 7, 8));
}

}  // namespace
}  // namespace ropewalk::test
