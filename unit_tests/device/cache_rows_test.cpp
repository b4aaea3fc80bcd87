// The device functions that use a cache must give the bytes of the host calls.
#include "device/heads.hpp"
#include "support/refusal.hpp"

namespace ropewalk::test {
namespace {

ROPEWALK_SPACE_SUITE(DeviceRows);

/// Token 1 is padding. The write goes by slot numbers, and the read by a block table.
template <class Exec, class T>
struct MoveRow {
  device::CacheRows<T> rows;
  bool writes;
  Dense<std::int64_t*, Exec> slots = indices<Exec>({9, -1, 2});
  Dense<int**, Exec> table = filled<int**, Exec>({0, 2, 1, -1, 1, 0}, kFewTokens, 2);

  template <class Row, class... Member>
  KOKKOS_FUNCTION void operator()(int token, int head, const Row& row,
                                  const Member&... member) const {
    if (writes) {
      device::write_row(member..., rows, device::slot_at(rows, slots(token)), head, row);
    } else {
      device::read_row(member..., rows, device::slot_at(rows, table, token, token == 2 ? 6 : 5),
                       head, row);
    }
  }
};

/// Reads a row in packs of N, from the slots that MoveRow has.
template <class Exec, class T, int N>
struct ReadPacks {
  device::CacheRows<T> rows;
  Dense<std::int64_t*, Exec> slots = indices<Exec>({9, -1, 2});

  template <class Row, class... Member>
  KOKKOS_FUNCTION void operator()(int token, int head, const Row& row,
                                  const Member&... /*none*/) const {
    const device::Slot slot = device::slot_at(rows, slots(token));
    for (int first = 0; first + N <= rows.width() && !slot.is_padding(); first += N) {
      const auto pack = device::read_pack<N>(rows, slot, head, first);
      for (int i = 0; i < N; ++i) row(first + i) = pack[i];
    }
  }
};

/// make_cache(bytes) lays a cache of 3 pages of 4 slots over zeroed bytes.
template <class Exec, class T = bfloat16, class MakeCache>
void expect_the_host_calls_bytes(int heads, int key_width, int value_width,
                                 const MakeCache& make_cache) {
  const Exec exec;
  const auto k = varied<T***, Exec>(1, kFewTokens, heads, key_width);
  const auto v = varied<T***, Exec>(2, kFewTokens, heads, value_width);
  const auto slots = indices<Exec>({9, -1, 2});
  const Dense<std::uint8_t*, Exec> expected("expected", 8192);
  const auto expected_v = varied<T***, Exec>(3, kFewTokens, heads, value_width);
  const auto expected_k = varied<T***, Exec>(4, kFewTokens, heads, key_width);
  write_kv_cache(exec, k, v, make_cache(expected.data()), slot_mapping(slots));
  gather_kv_cache(exec, expected_k, expected_v, make_cache(expected.data()), slot_mapping(slots));

  for (const bool by_teams : {false, true}) {
    const Dense<std::uint8_t*, Exec> memory("memory", 8192);
    const auto keys = device::keys_of<T>(exec, make_cache(memory.data()));
    const auto values = device::values_of<T>(exec, make_cache(memory.data()));
    EXPECT_EQ(values.heads(), heads);
    EXPECT_EQ(values.width(), value_width);
    for_each_head<Exec>(by_teams, k, MoveRow<Exec, T>{keys, true});
    for_each_head<Exec>(by_teams, v, MoveRow<Exec, T>{values, true});
    EXPECT_TRUE(bytes_of(memory) == bytes_of(expected));

    const auto found_v = varied<T***, Exec>(3, kFewTokens, heads, value_width);
    const auto found_k = varied<T***, Exec>(4, kFewTokens, heads, key_width);
    for_each_head<Exec>(by_teams, found_k, MoveRow<Exec, T>{keys, false});
    for_each_head<Exec>(by_teams, found_v, MoveRow<Exec, T>{values, false});
    EXPECT_TRUE(bytes_of(found_k) == bytes_of(expected_k));
    EXPECT_TRUE(bytes_of(found_v) == bytes_of(expected_v));
  }

  const auto cache = make_cache(expected.data());
  const auto by_packs_k = varied<T***, Exec>(4, kFewTokens, heads, key_width);
  const auto by_packs_v = varied<T***, Exec>(3, kFewTokens, heads, value_width);
  for_each_head<Exec>(false, by_packs_k, ReadPacks<Exec, T, 16>{device::keys_of<T>(exec, cache)});
  for_each_head<Exec>(false, by_packs_v, ReadPacks<Exec, T, 4>{device::values_of<T>(exec, cache)});
  EXPECT_TRUE(bytes_of(by_packs_k) == bytes_of(expected_k));
  EXPECT_TRUE(bytes_of(by_packs_v) == bytes_of(expected_v));
}

template <class Data, class Exec, class... Extents>
Dense<Data, Exec> over(std::uint8_t* bytes, Extents... extents) {
  return Dense<Data, Exec>(reinterpret_cast<typename Dense<Data, Exec>::value_type*>(bytes),
                           extents...);
}

TYPED_TEST(DeviceRows, RowsHaveTheBytesOfTheHostCallsInEveryLayout) {
  using Exec = TypeParam;
  const auto scales = filled<float*, Exec>({0.01, 0.3}, kFewHeads);
  expect_the_host_calls_bytes<Exec>(kFewHeads, 32, 24, [](std::uint8_t* bytes) {
    return paged_cache(
        x_packed_pages(over<bfloat16*****, Exec>(bytes, 3, kFewHeads, 4, 4, 8)),
        transposed_pages(over<bfloat16****, Exec>(bytes + 4096, 3, kFewHeads, 24, 4)));
  });
  expect_the_host_calls_bytes<Exec>(kFewHeads, 32, 24, [&](std::uint8_t* bytes) {
    return paged_cache(
        nhd_pages(scaled(over<float8_e4m3****, Exec>(bytes, 3, 4, kFewHeads, 32), scales)),
        hnd_pages(scaled(over<float8_e5m2****, Exec>(bytes + 4096, 3, kFewHeads, 4, 24), 0.3)));
  });
  expect_the_host_calls_bytes<Exec, float>(kFewHeads, 32, 24, [](std::uint8_t* bytes) {
    return paged_cache(nhd_pages(over<float16****, Exec>(bytes, 3, 4, kFewHeads, 32)),
                       hnd_pages(over<bfloat16****, Exec>(bytes + 4096, 3, kFewHeads, 4, 24)));
  });
  expect_the_host_calls_bytes<Exec>(kFewHeads, 32, 24, [&](std::uint8_t* bytes) {
    return paged_cache(
        hnd_pages(
            quantised(over<std::uint8_t****, Exec>(bytes, 3, kFewHeads, 4, 16),
                      scaled(over<float8_e4m3****, Exec>(bytes + 2048, 3, kFewHeads, 4, 2), scales),
                      formats::nvfp4_swizzled)),
        nhd_pages(quantised(over<std::int8_t****, Exec>(bytes + 4096, 3, 4, kFewHeads, 24),
                            over<float***, Exec>(bytes + 6144, 3, 4, kFewHeads),
                            formats::vllm_int8)));
  });
  // No pack of these keys is aligned, and these values' groups split one.
  expect_the_host_calls_bytes<Exec, float16>(kFewHeads, 32, 24, [&](std::uint8_t* bytes) {
    return paged_cache(
        nhd_pages(over<float16****, Exec>(bytes + 2, 3, 4, kFewHeads, 32)),
        nhd_pages(
            quantised(over<std::uint8_t****, Exec>(bytes + 4096, 3, 4, kFewHeads, 12),
                      over<float****, Exec>(bytes + 6144, 3, 4, kFewHeads, 4),
                      {.element = ElementFormat::e2m1, .group_width = 6, .four_over_six = true})));
  });
  for (const bool is_power_of_two : {false, true}) {
    expect_the_host_calls_bytes<Exec>(1, 64, 512, [&](std::uint8_t* bytes) {
      return deepseek_fp8_cache(over<std::uint8_t***, Exec>(bytes, 3, 4, 656), {is_power_of_two});
    });
  }
}

/// Shifts place 5 of each token's sequence, which it finds in page lists.
template <class Exec>
struct ShiftKey {
  device::CacheRows<float> keys;
  PhaseSteps<typename Exec::memory_space> steps;
  Dense<std::int64_t*, Exec> indptr = indices<Exec>({0, 2, 4, 6});
  Dense<std::int64_t*, Exec> pages = indices<Exec>({9, 2, 9, -1, 9, 0});

  template <class Row, class... Member>
  KOKKOS_FUNCTION void operator()(int token, int head, const Row& row,
                                  const Member&... member) const {
    const device::Slot slot = device::slot_at(keys, indptr, pages, token, 5);
    device::read_row(member..., keys, slot, head, row);
    device::rotate(member..., row, device::angles_of_shift(steps, 5 * token - 7));
    device::write_row(member..., keys, slot, head, row);
  }
};

TYPED_TEST(DeviceRows, AShiftHasTheBytesOfShiftKeys) {
  using Exec = TypeParam;
  const auto steps = make_phase_steps(Exec(), make_frequencies(64, 1e4, YarnScaling{4, 16}));
  const auto slots = slot_mapping(indices<Exec>({9, -1, 1}));
  const auto k = varied<float***, Exec>(1, kFewTokens, 1, 128);
  const Dense<std::uint8_t***, Exec> expected("expected", 3, 4, 132);
  const Dense<std::uint8_t***, Exec> found("found", 3, 4, 132);
  const auto cache = entry_cache(expected, formats::deepseek_indexer);
  write_kv_cache(Exec(), k, cache, slots);
  Kokkos::deep_copy(found, expected);
  shift_keys(Exec(), computed_angles(steps, indices<Exec>({-7, -2, 3})), cache, slots);
  EXPECT_FALSE(bytes_of(found) == bytes_of(expected));
  const auto keys = device::keys_of<float>(Exec(), entry_cache(found, formats::deepseek_indexer));
  for_each_head<Exec>(true, k, ShiftKey<Exec>{keys, steps});
  EXPECT_TRUE(bytes_of(found) == bytes_of(expected));
}

TYPED_TEST(DeviceRows, ACacheOfAnotherTypeIsRefused) {
  const Dense<float16***, TypeParam> entries("entries", 2, 4, 16);
  const auto take_keys = [&] {
    return device::keys_of<bfloat16>(TypeParam(), mla_cache(entries, 8));
  };
  EXPECT_THAT(take_keys, testing::ThrowsMessage<Error>(
                             testing::HasSubstr("has type float16; it needs bfloat16")));
}

TYPED_TEST(DeviceRows, ACacheOfConstViewsCanBeRead) {
  using Exec = TypeParam;
  const auto entries = filled<float***, Exec>({1, 2, 3, 4}, 3, 4, 8);
  const auto cache = mla_cache(Dense<const float***, Exec>(entries), 4);
  const Dense<float***, Exec> k("k", kFewTokens, 1, 4), v("v", kFewTokens, 1, 4);
  const std::vector<double> expected{1, 2, 3, 4, 0, 0, 0, 0, 1, 2, 3, 4};
  gather_kv_cache(Exec(), k, v, cache, slot_mapping(indices<Exec>({9, -1, 2})));
  EXPECT_EQ(values_of(v), expected);
  Kokkos::deep_copy(k, 0);
  for_each_head<Exec>(false, k,
                      ReadPacks<Exec, const float, 2>{device::keys_of<float>(Exec(), cache)});
  EXPECT_EQ(values_of(k), expected);
}

TYPED_TEST(DeviceRows, ACacheWithTheTransformIsRefused) {
  const auto cache =
      with_hadamard(mla_cache(Dense<float***, TypeParam>("entries", 2, 4, 16), 8), 8);
  EXPECT_REFUSED("call device::hadamard", device::keys_of<float>(TypeParam(), cache));
}

}  // namespace
}  // namespace ropewalk::test
