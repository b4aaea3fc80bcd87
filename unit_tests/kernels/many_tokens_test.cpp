// Size changes how a call runs: how a GPU divides it, and whether a CPU stores past its caches.
#include <cstring>
#include <numeric>

#include "support/views.hpp"

namespace ropewalk::test {
namespace {

constexpr std::int64_t kPeriod = 7;  // Of the inputs, in tokens.
constexpr std::int64_t kOddHeads = 33;

template <class Exec>
auto repeating(std::int64_t tokens, std::int64_t heads, std::int64_t width) {
  return filled<bfloat16***, Exec>({1, -2, 0.5, 3, 0.3, 1.7, -1}, tokens, heads, width);
}

template <class Exec>
auto positions_of(std::int64_t tokens) {
  return filled<int*, Exec>({1, 2, 3, 4, 5, 6, 7}, tokens);
}

template <class Exec>
auto slots_in_order(std::int64_t tokens) {
  std::vector<std::int64_t> slots(tokens);
  std::iota(slots.begin(), slots.end(), 0);
  return indices<Exec>(slots);
}

template <class Elements>
bool repeats(const Elements& many, const Elements& few) {
  for (std::size_t i = 0; i < many.size(); i += few.size()) {
    if (std::memcmp(&many[i], few.data(), few.size() * sizeof(few[0])) != 0) return false;
  }
  return true;
}

/// call(tokens) returns a tuple of its outputs, having worked on `channels` of each token.
template <class Exec, class Call>
void expect_the_bits_of_a_few(std::int64_t channels, const Call& call) {
  const auto few = call(kPeriod);
  const std::vector<double> sizes =
      kIsHost<Exec> ? std::vector{9e6} : std::vector{1.7e6, 2.5e6, 3.5e6, 6e6, 8e6};
  for (const double elements : sizes) {
    const auto tokens = static_cast<std::int64_t>(elements) / channels / kPeriod * kPeriod;
    const auto all_repeat = [&](const auto&... many) {
      return std::apply([&](const auto&... once) { return (repeats(many, once) && ...); }, few);
    };
    EXPECT_TRUE(std::apply(all_repeat, call(tokens))) << tokens << " tokens of " << channels;
  }
}

ROPEWALK_SPACE_SUITE(ManyTokens);

TYPED_TEST(ManyTokens, Rope) {
  const TypeParam exec;
  for (const std::int64_t rotary_dim : {32, 64}) {
    const Frequencies frequencies = make_frequencies(rotary_dim, 1e4);
    const auto table = make_table(exec, frequencies, 8);
    const auto steps = make_phase_steps(exec, frequencies);
    expect_the_bits_of_a_few<TypeParam>(kOddHeads * rotary_dim, [&](std::int64_t tokens) {
      const auto q = repeating<TypeParam>(tokens, kOddHeads, 64);
      const auto positions = positions_of<TypeParam>(tokens);
      for (const Pairing pairing : {Pairing::half_split, Pairing::interleaved}) {
        apply_rope(exec, q, table_angles(table, positions), {.pairing = pairing});
        apply_rope(exec, q, computed_angles(steps, positions), {.pairing = pairing});
      }
      const Dense<bfloat16***, TypeParam> out("out", tokens, kOddHeads, 64);
      apply_rope(exec, into(out, q), table_angles(table, positions));
      return std::tuple(elements_of(out));
    });
  }
}

TYPED_TEST(ManyTokens, Concat) {
  expect_the_bits_of_a_few<TypeParam>(kOddHeads * 96, [&](std::int64_t tokens) {
    const Dense<bfloat16***, TypeParam> k("k", tokens, kOddHeads, 96);
    concat_mla_k(TypeParam(), k, repeating<TypeParam>(tokens, kOddHeads, 64),
                 repeating<TypeParam>(tokens, 1, 32));
    return std::tuple(elements_of(k));
  });
}

TYPED_TEST(ManyTokens, ToTheCacheAndBack) {
  const TypeParam exec;
  expect_the_bits_of_a_few<TypeParam>(2 * kOddHeads * 64, [&](std::int64_t tokens) {
    const Dense<bfloat16****, TypeParam> keys("keys", tokens, 1, kOddHeads, 64);
    const Dense<bfloat16****, TypeParam> values("values", tokens, 1, kOddHeads, 64);
    const auto cache = paged_cache(nhd_pages(keys), nhd_pages(values));
    const auto slots = slots_in_order<TypeParam>(tokens);
    const auto input = repeating<TypeParam>(tokens, kOddHeads, 64);
    write_kv_cache(exec, input, input, cache, slot_mapping(slots));

    const Dense<bfloat16***, TypeParam> k("k", tokens, kOddHeads, 64);
    const Dense<bfloat16***, TypeParam> wider("wider", tokens, kOddHeads, 72);
    const auto misaligned = Kokkos::subview(wider, Kokkos::ALL, Kokkos::ALL, std::pair(8, 72));
    gather_kv_cache(exec, k, misaligned, cache, slot_mapping(slots));
    return std::tuple(elements_of(keys), elements_of(k), elements_of(wider));
  });
}

TYPED_TEST(ManyTokens, Decode) {
  const TypeParam exec;
  expect_the_bits_of_a_few<TypeParam>((kOddHeads + 10) * 64, [&](std::int64_t tokens) {
    const auto q = repeating<TypeParam>(tokens, kOddHeads, 64);
    const auto kv = repeating<TypeParam>(tokens, 5, 64);
    const auto angles =
        filled<bfloat16**, TypeParam>({1, 0.5, -0.25, 0, 0.75, -1, 0.3}, tokens, 32);
    const auto pages = slots_in_order<TypeParam>(tokens);
    const auto lengths = filled<int*, TypeParam>({1, 2, 1, 1, 2, 2, 1}, tokens);
    const auto slots =
        block_table(Dense<std::int64_t**, TypeParam>(pages.data(), tokens, 1), lengths);
    const Dense<bfloat16****, TypeParam> keys("keys", tokens, 5, 2, 64);
    const Dense<bfloat16*****, TypeParam> packed("packed", tokens, 5, 8, 2, 8);
    const Dense<bfloat16****, TypeParam> values("values", tokens, 5, 2, 64);
    for (const auto& cache : {paged_cache(hnd_pages(keys), hnd_pages(values)),
                              paged_cache(x_packed_pages(packed), hnd_pages(values))}) {
      rope_and_cache(exec, q, kv, kv, token_angles(angles, angles), cache, slots,
                     {.store_k = false});
    }
    return std::tuple(elements_of(q), elements_of(keys), elements_of(packed), elements_of(values));
  });
}

TYPED_TEST(ManyTokens, MlaPrologue) {
  const TypeParam exec;
  const auto table = make_table(exec, make_frequencies(32, 1e4), 8);
  expect_the_bits_of_a_few<TypeParam>((kOddHeads + 1) * 96, [&](std::int64_t tokens) {
    const Dense<bfloat16***, TypeParam> q("q", tokens, kOddHeads, 96);
    const Dense<bfloat16***, TypeParam> entries("entries", tokens, 1, 96);
    rope_and_cache_mla(exec, q, repeating<TypeParam>(tokens, kOddHeads, 64),
                       repeating<TypeParam>(tokens, kOddHeads, 32),
                       repeating<TypeParam>(tokens, 1, 32), repeating<TypeParam>(tokens, 1, 64),
                       table_angles(table, positions_of<TypeParam>(tokens)), mla_cache(entries, 64),
                       slot_mapping(slots_in_order<TypeParam>(tokens)),
                       {.pairing = Pairing::interleaved});
    return std::tuple(elements_of(q), elements_of(entries));
  });
}

TYPED_TEST(ManyTokens, WholePrologue) {
  const TypeParam exec;
  const auto table = make_table(exec, make_frequencies(64, 1e4), 8);
  for (const std::int64_t size : kIsHost<TypeParam> ? std::vector{64} : std::vector{64, 100, 65}) {
    for (const RopeOptions& options :
         {RopeOptions{}, RopeOptions{.q_norm = RmsNorm{}, .k_norm = RmsNorm{}}}) {
      expect_the_bits_of_a_few<TypeParam>((kOddHeads + 10) * size, [&](std::int64_t tokens) {
        const auto qkv = repeating<TypeParam>(tokens, kOddHeads + 10, size);
        const Dense<float8_e4m3****, TypeParam> keys("keys", tokens, 1, 5, size);
        const Dense<float8_e4m3****, TypeParam> values("values", tokens, 1, 5, size);
        const auto [q, k, v] =
            split_qkv(Dense<bfloat16**, TypeParam>(qkv.data(), tokens, (kOddHeads + 10) * size),
                      kOddHeads, 5);
        rope_and_cache(exec, q, k, v, table_angles(table, positions_of<TypeParam>(tokens)),
                       paged_cache(nhd_pages(keys), nhd_pages(values)),
                       slot_mapping(slots_in_order<TypeParam>(tokens)), options);
        return std::tuple(elements_of(qkv), elements_of(keys), elements_of(values));
      });
    }
  }
}

}  // namespace
}  // namespace ropewalk::test
