// The functions of <ropewalk/device.hpp> must give the bits of the host calls.
#include <cmath>
#include <cstring>
#include <ropewalk/device.hpp>

#include "support/views.hpp"

namespace ropewalk::test {
namespace {

constexpr int kTokens = 3;
constexpr int kHeads = 2;

template <class Data, class Exec, class... Extents>
auto varied(int seed, Extents... extents) {
  std::vector<double> values(1009);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = 3 * std::sin(seed + 0.7 * double(i * i));
  return filled<Data, Exec>(values, extents...);
}

template <class View>
std::string bytes_of(const View& view) {
  const auto elements = elements_of(view);
  return {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(elements[0])};
}

template <bool AllHeads, class Rows>
KOKKOS_FUNCTION auto row_of(const Rows& rows, int token, [[maybe_unused]] int head) {
  if constexpr (AllHeads) {
    return Kokkos::subview(rows, token, Kokkos::ALL, Kokkos::ALL);
  } else {
    return Kokkos::subview(rows, token, head, Kokkos::ALL);
  }
}

/// Calls step(token, head, row) from one thread, or step(token, head, row, member) from a team.
/// With `AllAtOnce`, a row is all the heads of a token.
template <class Exec, bool AllAtOnce = false, class Rows, class Step>
void for_each_head(bool by_teams, const Rows& rows, const Step& step) {
  const int heads = AllAtOnce ? 1 : static_cast<int>(rows.extent(1));
  if (!by_teams) {
    Kokkos::parallel_for(
        Kokkos::RangePolicy<Exec>(0, kTokens * heads), KOKKOS_LAMBDA(int i) {
          step(i / heads, i % heads, row_of<AllAtOnce>(rows, i / heads, i % heads));
        });
    return;
  }
  using Policy = Kokkos::TeamPolicy<Exec>;
  const int threads = kIsHost<Exec> ? std::min(Exec().concurrency(), 2) : 5;
  Kokkos::parallel_for(
      Policy(kTokens * heads, threads, 8),
      KOKKOS_LAMBDA(const typename Policy::member_type& member) {
        const int i = member.league_rank();
        step(i / heads, i % heads, row_of<AllAtOnce>(rows, i / heads, i % heads), member);
      });
}

template <class Basis, class Weight>
struct NormaliseAndRotate {
  Basis basis;
  Weight weight;
  Pairing pairing;
  int offset;

  template <class Row, class... Member>
  KOKKOS_FUNCTION void operator()(int token, int /*head*/, const Row& row,
                                  const Member&... member) const {
    if (weight.size() == 0) {
      device::rms_norm(member..., row, 1e-5);
    } else {
      device::rms_norm(member..., row, weight, 1e-5, offset != 0);
    }
    device::rotate(member..., row, device::angles_at(basis, 20 * token + 1), pairing, offset);
  }
};

template <class Exec, class T, class Basis, class Weight, class Angles>
void expect_the_host_calls_bits(int width, int offset, const Basis& basis, const Weight& weight,
                                const Angles& angles) {
  RmsNorm norm{.epsilon = 1e-5};
  if (weight.size() > 0) norm = {weight, 1e-5, offset != 0};
  for (const Pairing pairing : {Pairing::half_split, Pairing::interleaved}) {
    const auto expected = varied<T***, Exec>(1, kTokens, kHeads, width);
    apply_rope(Exec(), expected, angles,
               {.pairing = pairing, .rotary_offset = offset, .q_norm = norm});
    const NormaliseAndRotate<Basis, Weight> step{basis, weight, pairing, offset};
    for (const bool by_teams : {false, true}) {
      SCOPED_TRACE(std::to_string(width) + (by_teams ? " by teams" : " by threads"));
      const auto one_by_one = varied<T***, Exec>(1, kTokens, kHeads, width);
      for_each_head<Exec>(by_teams, one_by_one, step);
      EXPECT_TRUE(bytes_of(one_by_one) == bytes_of(expected));
      const auto all_at_once = varied<T***, Exec>(1, kTokens, kHeads, width);
      for_each_head<Exec, true>(by_teams, all_at_once, step);
      EXPECT_TRUE(bytes_of(all_at_once) == bytes_of(expected));
    }
  }
}

template <class Exec, class T>
void check_norm_and_rotation() {
  const auto positions = indices<Exec>({1, 21, 41});
  for (const auto& [width, rotary_dim, offset] :
       {std::array<int, 3>{128, 128, 0}, {96, 32, 64}, {37, 10, 3}, {1200, 64, 0}, {16, 0, 0}}) {
    const Frequencies frequencies = rotary_dim == 0
                                        ? Frequencies{.radians = {}, .rotates = false}
                                        : make_frequencies(rotary_dim, 1e4, YarnScaling{4, 16});
    const auto table = make_table<T>(Exec(), frequencies, 42);
    const auto steps = make_phase_steps(Exec(), frequencies);
    expect_the_host_calls_bits<Exec, T>(width, offset, table, varied<float*, Exec>(2, width),
                                        table_angles(table, positions));
    expect_the_host_calls_bits<Exec, T>(width, offset, steps,
                                        varied<T*, Exec>(2, width == 128 ? 0 : width),
                                        computed_angles(steps, positions));
  }
}

ROPEWALK_SPACE_SUITE(DeviceFunctions);

TYPED_TEST(DeviceFunctions, NormAndRotationHaveTheBitsOfApplyRope) {
  check_norm_and_rotation<TypeParam, bfloat16>();
  check_norm_and_rotation<TypeParam, float16>();
  check_norm_and_rotation<TypeParam, float>();
  check_norm_and_rotation<TypeParam, double>();
}

/// One of the norm's variants, the rotation of a shifted key, and the scale by position.
template <class Exec, class T>
struct ExtendedSteps {
  int variant;
  Dense<T**, Exec> weight = varied<T**, Exec>(2, kHeads, 64);
  Dense<T**, Exec> bias = varied<T**, Exec>(3, kHeads, 64);
  PhaseSteps<typename Exec::memory_space> steps =
      make_phase_steps(Exec(), make_frequencies(32, 100));
  PositionScale scale{0.2, 10, 1};

  template <class Row, class... Member>
  KOKKOS_FUNCTION void operator()(int token, int /*head*/, const Row& row,
                                  const Member&... member) const {
    if (variant == 0) device::layer_norm(member..., row, weight, bias, 1e-5);
    if (variant == 1) device::layer_norm(member..., row, weight, 1e-5);
    if (variant == 2) device::rms_norm_across_heads(member..., row, weight, 1e-5);
    device::rotate(member..., row, device::angles_at(steps, 20 * token + 1));
    if (variant == 3) device::rms_norm(member..., row, weight, 1e-5);
    device::scale_by_position(member..., row, scale, 20 * token + 1);
  }
};

TYPED_TEST(DeviceFunctions, TheNormsVariantsHaveTheBitsOfApplyRope) {
  using Exec = TypeParam;
  for (const int variant : {0, 1, 2, 3}) {
    const ExtendedSteps<Exec, float16> step{variant};
    RmsNorm norm{.weight = step.weight,
                 .epsilon = 1e-5,
                 .subtract_mean = variant < 2,
                 .across_heads = variant == 2,
                 .after_rotation = variant == 3};
    if (variant == 0) norm.bias = step.bias;
    const auto expected = varied<float16***, Exec>(1, kTokens, kHeads, 64);
    apply_rope(Exec(), expected, computed_angles(step.steps, indices<Exec>({1, 21, 41})),
               {.q_norm = norm, .position_scale = step.scale});
    for (const bool by_teams : {false, true}) {
      const auto found = varied<float16***, Exec>(1, kTokens, kHeads, 64);
      for_each_head<Exec, true>(by_teams, found, step);
      EXPECT_TRUE(bytes_of(found) == bytes_of(expected)) << variant;
    }
  }
}

/// Token 1 is padding. The write goes by slot numbers, and the read by a block table.
template <class Exec, class T>
struct MoveRow {
  device::CacheRows<T> rows;
  bool writes;
  Dense<std::int64_t*, Exec> slots = indices<Exec>({9, -1, 2});
  Dense<int**, Exec> table = filled<int**, Exec>({0, 2, 1, -1, 1, 0}, kTokens, 2);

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

/// make_cache(bytes) lays a cache of 3 pages of 4 slots over zeroed bytes.
template <class Exec, class T = bfloat16, class MakeCache>
void expect_the_host_calls_bytes(int heads, int key_width, int value_width,
                                 const MakeCache& make_cache) {
  const Exec exec;
  const auto k = varied<T***, Exec>(1, kTokens, heads, key_width);
  const auto v = varied<T***, Exec>(2, kTokens, heads, value_width);
  const auto slots = indices<Exec>({9, -1, 2});
  const Dense<std::uint8_t*, Exec> expected("expected", 8192);
  const auto expected_v = varied<T***, Exec>(3, kTokens, heads, value_width);
  const auto expected_k = varied<T***, Exec>(4, kTokens, heads, key_width);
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

    const auto found_v = varied<T***, Exec>(3, kTokens, heads, value_width);
    const auto found_k = varied<T***, Exec>(4, kTokens, heads, key_width);
    for_each_head<Exec>(by_teams, found_k, MoveRow<Exec, T>{keys, false});
    for_each_head<Exec>(by_teams, found_v, MoveRow<Exec, T>{values, false});
    EXPECT_TRUE(bytes_of(found_k) == bytes_of(expected_k));
    EXPECT_TRUE(bytes_of(found_v) == bytes_of(expected_v));
  }
}

template <class Data, class Exec, class... Extents>
Dense<Data, Exec> over(std::uint8_t* bytes, Extents... extents) {
  return Dense<Data, Exec>(reinterpret_cast<typename Dense<Data, Exec>::value_type*>(bytes),
                           extents...);
}

TYPED_TEST(DeviceFunctions, RowsHaveTheBytesOfTheHostCallsInEveryLayout) {
  using Exec = TypeParam;
  const auto scales = filled<float*, Exec>({0.01, 0.3}, kHeads);
  expect_the_host_calls_bytes<Exec>(kHeads, 32, 24, [](std::uint8_t* bytes) {
    return paged_cache(x_packed_pages(over<bfloat16*****, Exec>(bytes, 3, kHeads, 4, 4, 8)),
                       transposed_pages(over<bfloat16****, Exec>(bytes + 4096, 3, kHeads, 24, 4)));
  });
  expect_the_host_calls_bytes<Exec>(kHeads, 32, 24, [&](std::uint8_t* bytes) {
    return paged_cache(
        nhd_pages(scaled(over<float8_e4m3****, Exec>(bytes, 3, 4, kHeads, 32), scales)),
        hnd_pages(scaled(over<float8_e5m2****, Exec>(bytes + 4096, 3, kHeads, 4, 24), 0.3)));
  });
  expect_the_host_calls_bytes<Exec, float>(kHeads, 32, 24, [](std::uint8_t* bytes) {
    return paged_cache(nhd_pages(over<float16****, Exec>(bytes, 3, 4, kHeads, 32)),
                       hnd_pages(over<bfloat16****, Exec>(bytes + 4096, 3, kHeads, 4, 24)));
  });
  expect_the_host_calls_bytes<Exec>(kHeads, 32, 24, [&](std::uint8_t* bytes) {
    return paged_cache(
        hnd_pages(
            quantised(over<std::uint8_t****, Exec>(bytes, 3, kHeads, 4, 16),
                      scaled(over<float8_e4m3****, Exec>(bytes + 2048, 3, kHeads, 4, 2), scales),
                      formats::nvfp4_swizzled)),
        nhd_pages(quantised(over<std::int8_t****, Exec>(bytes + 4096, 3, 4, kHeads, 24),
                            over<float***, Exec>(bytes + 6144, 3, 4, kHeads), formats::vllm_int8)));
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

TYPED_TEST(DeviceFunctions, AShiftHasTheBytesOfShiftKeys) {
  using Exec = TypeParam;
  const auto steps = make_phase_steps(Exec(), make_frequencies(64, 1e4, YarnScaling{4, 16}));
  const auto slots = slot_mapping(indices<Exec>({9, -1, 1}));
  const auto k = varied<float***, Exec>(1, kTokens, 1, 128);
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

TYPED_TEST(DeviceFunctions, ACacheOfAnotherTypeIsRefused) {
  const Dense<float16***, TypeParam> entries("entries", 2, 4, 16);
  const auto take_keys = [&] {
    return device::keys_of<bfloat16>(TypeParam(), mla_cache(entries, 8));
  };
  EXPECT_THAT(take_keys, testing::ThrowsMessage<Error>(
                             testing::HasSubstr("has type float16; it needs bfloat16")));
}

TEST(DeviceFunctionsDeathTest, ABadIndexOrExtentIsNeverFollowed) {
  const FirstSpace exec;
  const auto table = make_table(exec, make_frequencies(8, 100), 4);
  const auto steps = make_phase_steps(exec, make_frequencies(8, 100));
  const Dense<float*, FirstSpace> row("row", 8);
  const Dense<float***, FirstSpace> entries("entries", 2, 4, 16);
  const auto keys = device::keys_of<float>(exec, mla_cache(entries, 8));
  const auto pages = filled<int**, FirstSpace>({2}, 1, 1);
  EXPECT_DEATH(device::angles_at(table, 4), "outside the table");
  EXPECT_DEATH(device::angles_at(steps, -1), "the position is not from 0");
  EXPECT_DEATH(device::angles_at(steps, 0, 1), "no such adapter");
  EXPECT_DEATH(device::rotate(row, device::angles_at(table, 3), Pairing::half_split, 1),
               "within the head");
  EXPECT_DEATH(device::rms_norm(row, Dense<float*, FirstSpace>("weight", 7), 1e-6),
               "differ in length");
  EXPECT_DEATH(device::slot_at(keys, 8), "slot is outside the cache");
  EXPECT_DEATH(device::slot_at(keys, pages, 0, 4), "outside the block table");
  EXPECT_DEATH(device::slot_at(keys, pages, 0, 3), "page is outside the cache");
  EXPECT_DEATH(device::slot_at(keys, filled<std::size_t**, FirstSpace>({0x1p63}, 1, 1), 0, 3),
               "page is outside the cache");
  EXPECT_DEATH(device::read_row(keys, device::slot_at(keys, 7), 1, row), "no such head");
}

void look_up_past_the_table_in_a_kernel() {
  const Kokkos::DefaultExecutionSpace exec;
  const auto table = make_table(exec, make_frequencies(8, 100), 4);
  Kokkos::parallel_for(
      1, KOKKOS_LAMBDA(int i) { (void)device::angles_at(table, 4 + i); });
  Kokkos::fence();
}

TEST(DeviceFunctionsDeathTest, ABadIndexEndsAProgramFromInsideAKernel) {
  EXPECT_DEATH(look_up_past_the_table_in_a_kernel(), "outside the table");
}

}  // namespace
}  // namespace ropewalk::test
