#include <numeric>

#include "support/random.hpp"
#include "support/refusal.hpp"
#include "support/views.hpp"

namespace ropewalk::test {
namespace {

using PageNumbers = std::vector<std::int64_t>;

/// Bytes that hold a cache, and what copies of its pages must make of them. Each page is followed
/// by `gap` bytes that are not the cache's.
template <class Exec>
struct CopiedPages {
  std::size_t pages;
  std::size_t page_bytes;
  std::size_t gap = 0;
  std::vector<std::uint8_t> expected = noise(pages * (page_bytes + gap));
  Dense<std::uint8_t*, Exec> bytes = filled<std::uint8_t*, Exec>(expected, expected.size());

  static std::vector<std::uint8_t> noise(std::size_t count) {
    Random random(count);
    std::vector<std::uint8_t> values(count);
    for (std::uint8_t& value : values) value = random.between(0, 255);
    return values;
  }

  /// Each head has its keys and its values side by side.
  [[nodiscard]] auto cache(std::size_t page_size, std::size_t width) const {
    using View = Kokkos::View<std::uint8_t****, Kokkos::LayoutStride, typename Exec::memory_space>;
    const std::size_t heads = page_bytes / (2 * page_size * width);
    const Kokkos::LayoutStride layout(pages, page_bytes + gap, page_size, 2 * heads * width, heads,
                                      2 * width, width, 1);
    return paged_cache(nhd_pages(View(bytes.data(), layout)),
                       nhd_pages(View(bytes.data() + width, layout)));
  }

  template <class Cache>
  BadIndices copy(const Cache& cache, const PageNumbers& sources,
                  const PageNumbers& targets) const {
    Status status;
    copy_pages(Exec(), cache, indices<Exec, int>(sources), indices<Exec>(targets), {&status});
    return status.take(Exec());
  }

  void expect_copy(std::size_t source, std::size_t target) {
    std::copy_n(&expected[source * (page_bytes + gap)], page_bytes,
                &expected[target * (page_bytes + gap)]);
  }

  [[nodiscard]] bool is_as_expected() const { return elements_of(bytes) == expected; }
};

ROPEWALK_SPACE_SUITE(CopyPages);

TYPED_TEST(CopyPages, CopiesWholePagesAndNothingElseAtAnyAlignment) {
  for (const auto& [pairs, page_size, heads, width, gap] :
       {std::array<std::size_t, 5>{3, 16, 8, 256, 32},
        {700, 1, 1, 16, 0},
        {9, 3, 2, 12, 4},
        {5, 2, 3, 7, 1}}) {
    CopiedPages<TypeParam> c{2 * pairs + 1, 2 * page_size * heads * width, gap};
    const PageNumbers order = Random(pairs).permutation(2 * pairs + 1);
    PageNumbers sources(order.begin(), order.begin() + pairs);
    const PageNumbers targets(order.end() - pairs, order.end());
    sources[1] = sources[0];
    for (std::size_t i = 0; i < pairs; ++i) c.expect_copy(sources[i], targets[i]);
    EXPECT_EQ(c.copy(c.cache(page_size, width), sources, targets).count, 0);
    EXPECT_TRUE(c.is_as_expected()) << pairs << " pairs";
  }
}

TYPED_TEST(CopyPages, TakesTheScalesOfDeepSeeksEntryAlong) {
  CopiedPages<TypeParam> c{3, 2 * 656};
  c.expect_copy(2, 0);
  c.copy(deepseek_fp8_cache(Dense<std::uint8_t***, TypeParam>(c.bytes.data(), 3, 2, 656)), {2},
         {0});
  EXPECT_TRUE(c.is_as_expected());
}

TYPED_TEST(CopyPages, PagesMayLieAlongTheFastestAxis) {
  using Left = Kokkos::View<float****, Kokkos::LayoutLeft, typename TypeParam::memory_space>;
  const auto memory = filled<float*, TypeParam>({1, 2, 3, 4, 5, 6, 7, 8}, 8);
  copy_pages(TypeParam(), paged_cache(hnd_pages(Left(memory.data(), 2, 1, 2, 2))),
             indices<TypeParam>({1}), indices<TypeParam>({0}));
  EXPECT_THAT(values_of(memory), testing::ElementsAre(2, 2, 4, 4, 6, 6, 8, 8));
}

TYPED_TEST(CopyPages, APairWithANegativePageIsPadding) {
  CopiedPages<TypeParam> c{4, 64};
  c.expect_copy(0, 1);
  EXPECT_EQ(c.copy(c.cache(2, 16), {-1, 0, 1, -1}, {0, 1, -1, 9}).count, 0);
  EXPECT_TRUE(c.is_as_expected());
}

TYPED_TEST(CopyPages, ABadPairIsSkippedAndTheOthersAreCopied) {
  const auto expect_bad = [](const PageNumbers& sources, const PageNumbers& targets, int count,
                             const std::string& words) {
    CopiedPages<TypeParam> c{8, 64};
    c.expect_copy(sources.back(), targets.back());
    const BadIndices bad = c.copy(c.cache(2, 16), sources, targets);
    EXPECT_EQ(bad.count, count);
    EXPECT_THAT(to_string(bad), testing::HasSubstr(words));
    EXPECT_TRUE(c.is_as_expected()) << words;
  };
  expect_bad({8, 0}, {2, 1}, 1, "pair 0 has page 8, which is outside the cache");
  expect_bad({2, 0}, {1LL << 40, 1}, 1, "pair 0 has page 1099511627776");
  expect_bad({3, 0}, {3, 1}, 1, "pair 0 writes page 3, which is also a source or another target");
  expect_bad({3, 0}, {0, 1}, 1, "pair 0 writes page 0");
  expect_bad({3, 4, 0}, {5, 5, 1}, 2, "writes page 5");
}

TYPED_TEST(CopyPages, FindsASharedTargetAmongManyPairs) {
  constexpr std::int64_t pairs = 2500;
  CopiedPages<TypeParam> c{2 * pairs, 8};
  PageNumbers sources(pairs);
  PageNumbers targets(pairs);
  std::iota(sources.begin(), sources.end(), 0);
  std::iota(targets.begin(), targets.end(), pairs);
  targets[7] = sources[pairs - 1];
  for (std::int64_t i = 0; i < pairs; ++i) {
    if (i != 7) c.expect_copy(sources[i], targets[i]);
  }
  const BadIndices bad = c.copy(c.cache(1, 4), sources, targets);
  EXPECT_THAT(bad, testing::FieldsAre(1, IndexKind::shared_target, 7, pairs - 1));
  EXPECT_TRUE(c.is_as_expected());
}

TYPED_TEST(CopyPages, SkipsExactlyTheRandomPairsWhoseTargetIsUsedAgain) {
  for (const std::int64_t pairs : {1, 2, 7, 300, 1024, 1025, 5000}) {
    Random random(pairs);
    CopiedPages<TypeParam> c{static_cast<std::size_t>(6 * pairs), 2};
    PageNumbers sources(pairs);
    PageNumbers targets(pairs);
    std::vector<int> uses(c.pages);
    for (std::int64_t i = 0; i < pairs; ++i) {
      ++uses[sources[i] = random.between(0, 6 * pairs - 1)];
      ++uses[targets[i] = random.between(0, 6 * pairs - 1)];
    }
    std::int64_t skipped = 0;
    for (std::int64_t i = 0; i < pairs; ++i) {
      if (uses[targets[i]] == 1) c.expect_copy(sources[i], targets[i]);
      skipped += uses[targets[i]] > 1 ? 1 : 0;
    }
    EXPECT_EQ(c.copy(c.cache(1, 1), sources, targets).count, skipped);
    EXPECT_TRUE(c.is_as_expected()) << pairs << " pairs";
  }
}

TYPED_TEST(CopyPages, TooManyPairsAreRefused) {
  const CopiedPages<TypeParam> c{4, 64};
  const Dense<int*, TypeParam> pages("pages", (1 << 20) + 1);
  EXPECT_REFUSED("it needs at most 1048576", copy_pages(TypeParam(), c.cache(2, 16), pages, pages));
}

TEST(CopyPagesOnTheHost, RefusesBeforeItWrites) {
  using Host = Kokkos::DefaultHostExecutionSpace;
  const CopiedPages<Host> c{4, 64};
  const auto cache = c.cache(2, 16);
  EXPECT_REFUSED("pair 1 writes page 0",
                 copy_pages(Host(), cache, indices<Host>({0, 2}), indices<Host>({1, 0})));
  EXPECT_REFUSED("targets has 1 pages; it needs 2 to match sources",
                 copy_pages(Host(), cache, indices<Host>({0, 2}), indices<Host>({1})));
  EXPECT_TRUE(c.is_as_expected());
}

}  // namespace
}  // namespace ropewalk::test
