// A batch, however it lies, must give the bits of the same tokens in one dense list.
#include "support/laid_out.hpp"
#include "support/refusal.hpp"

namespace ropewalk::test {
namespace {

template <class T, class Exec>
struct RandomBatch {
  using Space = typename Exec::memory_space;
  using List = LaidOut<T, 3, Exec>;
  using Batch = LaidOut<T, 4, Exec>;

  Random random;
  std::int64_t sequences = random.between(1, 3);
  std::int64_t length = random.pick({1, 2, 5, 9});
  std::int64_t tokens = sequences * length;
  std::int64_t width = random.pick({6, 24, 32, 64, 64});
  std::int64_t pairs = random.pick({width / 2, width / 2, width / 4});
  bool is_shared = random.one_in(2);

  Angles<Space> of_list{};
  Angles<Space> of_batch{};
  std::vector<std::shared_ptr<void>> kept{};

  template <class E, int Rank>
  auto keep(const Values& values, const std::array<std::int64_t, Rank>& extents, bool is_dense) {
    const auto laid =
        std::make_shared<LaidOut<E, Rank, Exec>>(values, extents, is_dense ? nullptr : &random);
    kept.push_back(laid);
    return laid->view;
  }

  Values positions(std::int64_t count) {
    Values values(count);
    for (double& value : values) value = static_cast<double>(random.between(0, 49));
    return values;
  }

  void choose_angles() {
    const Frequencies frequencies = make_frequencies(2 * pairs, 100);
    const std::int64_t given = is_shared ? 1 : sequences;
    const Values ids = positions(given * length);
    const auto both = [&](const auto& make) {
      of_list = make(keep<int, 1>(ids, {tokens}, true));
      of_batch = is_shared && random.one_in(2) ? make(keep<int, 1>(ids, {length}, true))
                                               : make(keep<int, 2>(ids, {given, length}, false));
    };
    const auto steps = make_phase_steps(Exec(), frequencies);
    const auto table = make_table(Exec(), frequencies, 50);
    switch (random.between(0, 3)) {
      case 0: return both([&](const auto& view) { return computed_angles(steps, view); });
      case 1: return both([&](const auto& view) { return table_angles(table, view); });
      case 2: {
        const Values cos = exact_noise(random, given * length * pairs);
        const Values sin = exact_noise(random, given * length * pairs);
        const bool is_dense = random.one_in(2);
        of_list = token_angles(keep<T, 2>(cos, {tokens, pairs}, true),
                               keep<T, 2>(sin, {tokens, pairs}, true));
        of_batch = token_angles(keep<T, 3>(cos, {given, length, pairs}, is_dense),
                                keep<T, 3>(sin, {given, length, pairs}, is_dense));
        return;
      }
      default: {
        const AxisMap map = AxisMap::sectioned({1, static_cast<int>(pairs) - 1});
        const Values axes = positions(2 * tokens);
        of_list =
            table_angles(table, multi_axis_positions(keep<int, 2>(axes, {2, tokens}, true), map));
        of_batch = table_angles(
            table, multi_axis_positions(keep<int, 3>(axes, {2, sequences, length}, false), map));
      }
    }
  }

  std::optional<RmsNorm> choose_norm() {
    if (random.one_in(2)) return std::nullopt;
    return RmsNorm{.weight = keep<float, 1>(exact_noise(random, width), {width}, true),
                   .subtract_mean = random.one_in(4)};
  }

  std::pair<List, Batch> activations(std::int64_t heads, std::int64_t channels) {
    const Values values = exact_noise(random, tokens * heads * channels);
    return {List(values, {tokens, heads, channels}),
            Batch(values, {sequences, length, heads, channels}, &random)};
  }

  void check() {
    choose_angles();
    RopeOptions options{.pairing = random.pick({Pairing::half_split, Pairing::interleaved}),
                        .inverse = random.one_in(3)};
    const std::int64_t heads = random.between(1, 5);
    const auto q = activations(heads, width);
    const auto out = activations(heads, width);
    const auto k = activations(2, width);
    const auto v = activations(2, width);
    const auto new_q = into(bshd(out.second.view), bshd(q.second.view));
    const int operation = static_cast<int>(random.between(0, 4));
    if (operation > 0) {
      options.q_norm = choose_norm();
      options.k_norm = choose_norm();
    }
    if (operation == 0) {
      const auto whole = activations(heads, 2 * width);
      const auto shared = activations(1, width);
      concat_mla_k(Exec(), whole.first.view, q.first.view, shared.first.view, of_list, options);
      concat_mla_k(Exec(), bshd(whole.second.view), bshd(q.second.view), bshd(shared.second.view),
                   of_batch, options);
      EXPECT_EQ(whole.second.values(), whole.first.values());
    } else if (operation == 1) {
      const auto slots = slot_mapping(indices<Exec>(random.permutation(tokens)));
      const auto new_cache = [&] {
        return paged_cache(nhd_pages(Dense<T****, Exec>("keys", tokens, 1, 2, width)),
                           nhd_pages(Dense<T****, Exec>("values", tokens, 1, 2, width)));
      };
      const auto first = new_cache();
      const auto second = new_cache();
      rope_and_cache(Exec(), into(out.first.view, q.first.view), k.first.view, v.first.view,
                     of_list, first, slots, options);
      rope_and_cache(Exec(), new_q, bshd(k.second.view), bshd(v.second.view), of_batch, second,
                     slots, options);
      EXPECT_EQ(k.second.values(), k.first.values());
      // Crosswise, so that they change.
      gather_kv_cache(Exec(), v.first.view, k.first.view, first, slots);
      gather_kv_cache(Exec(), bshd(v.second.view), bshd(k.second.view), second, slots);
    } else {
      apply_rope(Exec(), into(out.first.view, q.first.view), k.first.view, of_list, options);
      apply_rope(Exec(), new_q, bshd(k.second.view), of_batch, options);
    }
    for (const auto* pair : {&q, &out, &k, &v})
      EXPECT_EQ(pair->second.values(), pair->first.values());
  }
};

ROPEWALK_SPACE_SUITE(Batches);

TYPED_TEST(Batches, HaveTheBitsOfAListOfTokens) {
  for (std::uint64_t seed = 0; seed < 150 && !this->HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomBatch<bfloat16, TypeParam>{Random(seed)}.check();
    if (seed % 4 == 0) RandomBatch<float, TypeParam>{Random(seed)}.check();
  }
}

TYPED_TEST(Batches, TheOrderSaysWhichAxisHasThePositions) {
  const auto table = filled<float**, TypeParam>({1, 0, 0, 1}, 2, 2);
  const auto angles = table_angles(table, indices<TypeParam>({0, 1}));
  const auto x = filled<float****, TypeParam>({1, 0}, 1, 2, 2, 2);
  const auto y = filled<float****, TypeParam>({1, 0}, 1, 2, 2, 2);
  apply_rope(TypeParam(), bshd(x), bhsd(y), angles);
  EXPECT_THAT(values_of(x), testing::ElementsAre(1, 0, 1, 0, 0, 1, 0, 1));
  EXPECT_THAT(values_of(y), testing::ElementsAre(1, 0, 0, 1, 1, 0, 0, 1));
}

TYPED_TEST(Batches, ABadPositionIsReportedWithItsTokensNumberInTheBatch) {
  const auto x = filled<float****, TypeParam>({1, 0}, 2, 2, 2, 2);
  const auto table = filled<float**, TypeParam>({0, 1}, 1, 2);
  Status status;
  apply_rope(TypeParam(), bhsd(x),
             table_angles(table, filled<int**, TypeParam>({0, 0, -1, 0}, 2, 2)),
             {.status = &status});
  EXPECT_THAT(status.take(TypeParam()), testing::FieldsAre(1, IndexKind::position, 2, -1));
  EXPECT_THAT(values_of(x), testing::ElementsAre(0, 1, 0, 1, 0, 1, 0, 1, 1, 0, 0, 1, 1, 0, 0, 1));
}

TEST(BatchesOnTheHost, MistakesAreRefused) {
  using Host = Kokkos::DefaultHostExecutionSpace;
  const auto x = filled<float****, Host>({1}, 2, 3, 4, 2);
  const auto table = filled<float**, Host>({1}, 1, 2);
  const auto at = [&](auto... extents) {
    return table_angles(
        table,
        filled<typename detail::Pointers<int, sizeof...(extents)>::type, Host>({0}, extents...));
  };
  EXPECT_REFUSED("positions has 3 tokens in a sequence; it needs 4",
                 apply_rope(Host(), bhsd(x), at(3)));
  EXPECT_REFUSED("positions has 6 tokens in a sequence; it needs 3",
                 apply_rope(Host(), bshd(x), at(6)));
  EXPECT_REFUSED("positions has 3 sequences; it needs 2", apply_rope(Host(), bshd(x), at(3, 3)));
  EXPECT_REFUSED("k has rank 3; it needs rank 4",
                 apply_rope(Host(), bshd(x), filled<float***, Host>({1}, 6, 1, 2), at(3)));
  EXPECT_REFUSED(
      "k has 1 sequences; it needs 2",
      apply_rope(Host(), bshd(x), bshd(filled<float****, Host>({1}, 1, 3, 1, 2)), at(3)));
  EXPECT_REFUSED("positions has rank 2; it needs rank 1",
                 apply_rope(Host(), merge_tokens(x), at(2, 3)));
  const auto cache = paged_cache(nhd_pages(filled<float****, Host>({0}, 2, 3, 4, 2)));
  EXPECT_REFUSED("slots has 3 entries; it needs 6",
                 write_kv_cache(Host(), bshd(x), cache, slot_mapping(indices<Host>({0, 1, 2}))));
  const auto pages = block_table(filled<int**, Host>({0, 1}, 2, 1), indices<Host>({3, 3}));
  EXPECT_REFUSED("its pages then need cu_seqlens", write_kv_cache(Host(), bshd(x), cache, pages));
  const auto axes = multi_axis_positions(filled<int**, Host>({0}, 2, 3), AxisMap({1}));
  EXPECT_REFUSED("it needs rank 3: [axes, batch, seq]",
                 apply_rope(Host(), bshd(x), table_angles(table, axes)));
}

}  // namespace
}  // namespace ropewalk::test
