// The functions of <ropewalk/device.hpp> must give the bits of the host calls.
#include "device/heads.hpp"

namespace ropewalk::test {
namespace {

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
    const auto expected = varied<T***, Exec>(1, kFewTokens, kFewHeads, width);
    apply_rope(Exec(), expected, angles,
               {.pairing = pairing, .rotary_offset = offset, .q_norm = norm});
    const NormaliseAndRotate<Basis, Weight> step{basis, weight, pairing, offset};
    for (const bool by_teams : {false, true}) {
      SCOPED_TRACE(std::to_string(width) + (by_teams ? " by teams" : " by threads"));
      const auto one_by_one = varied<T***, Exec>(1, kFewTokens, kFewHeads, width);
      for_each_head<Exec>(by_teams, one_by_one, step);
      EXPECT_TRUE(bytes_of(one_by_one) == bytes_of(expected));
      const auto all_at_once = varied<T***, Exec>(1, kFewTokens, kFewHeads, width);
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
  Dense<T**, Exec> weight = varied<T**, Exec>(2, kFewHeads, 64);
  Dense<T**, Exec> bias = varied<T**, Exec>(3, kFewHeads, 64);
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
    const auto expected = varied<float16***, Exec>(1, kFewTokens, kFewHeads, 64);
    apply_rope(Exec(), expected, computed_angles(step.steps, indices<Exec>({1, 21, 41})),
               {.q_norm = norm, .position_scale = step.scale});
    for (const bool by_teams : {false, true}) {
      const auto found = varied<float16***, Exec>(1, kFewTokens, kFewHeads, 64);
      for_each_head<Exec, true>(by_teams, found, step);
      EXPECT_TRUE(bytes_of(found) == bytes_of(expected)) << variant;
    }
  }
}

/// M-RoPE or a grid, turned either way, and then the Hadamard transform.
template <class Exec>
struct OnThreeAxes {
  bool is_grid;
  bool inverse;
  AxisMap map = AxisMap::interleaved({6, 5, 5});
  PhaseSteps<typename Exec::memory_space> steps =
      make_phase_steps(Exec(), make_frequencies(32, 1e4, YarnScaling{4, 16}));
  Dense<int**, Exec> positions = filled<int**, Exec>({5, 0, 9, 77, 3}, 3, kFewTokens);
  Dense<float**, Exec> coordinates = filled<float**, Exec>({-2.5, 0, 9.25, 7, -3}, 3, kFewTokens);

  template <class Row, class... Member>
  KOKKOS_FUNCTION void operator()(int token, int /*head*/, const Row& row,
                                  const Member&... member) const {
    if (is_grid) {
      turn(row,
           device::by_axis(map, device::angles_on_grid(steps, coordinates(0, token)),
                           device::angles_on_grid(steps, coordinates(1, token)),
                           device::angles_on_grid(steps, coordinates(2, token))),
           member...);
    } else {
      turn(row,
           device::by_axis(map, device::angles_at(steps, positions(0, token)),
                           device::angles_at(steps, positions(1, token)),
                           device::angles_at(steps, positions(2, token))),
           member...);
    }
    device::hadamard<32>(member..., row);
  }

  template <class Row, class Angles, class... Member>
  KOKKOS_FUNCTION void turn(const Row& row, const Angles& angles, const Member&... member) const {
    inverse ? device::rotate(member..., row, device::inverse(angles))
            : device::rotate(member..., row, angles);
  }
};

TYPED_TEST(DeviceFunctions, AxesTheInverseAndTheTransformHaveTheBitsOfApplyRope) {
  using Exec = TypeParam;
  for (const int variant : {0, 1, 2, 3}) {
    const OnThreeAxes<Exec> step{variant % 2 == 1, variant >= 2};
    const auto expected = varied<float***, Exec>(1, kFewTokens, kFewHeads, 96);
    apply_rope(Exec(), expected,
               step.is_grid
                   ? computed_angles(step.steps, grid_positions(step.coordinates, step.map))
                   : computed_angles(step.steps, multi_axis_positions(step.positions, step.map)),
               {.inverse = step.inverse, .hadamard = 32});
    for (const bool by_teams : {false, true}) {
      const auto found = varied<float***, Exec>(1, kFewTokens, kFewHeads, 96);
      for_each_head<Exec, true>(by_teams, found, step);
      EXPECT_TRUE(bytes_of(found) == bytes_of(expected)) << variant;
    }
  }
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
  EXPECT_DEATH(device::read_pack<4>(keys, device::slot_at(keys, 7), 0, 2), "not at a multiple");
  EXPECT_DEATH(device::read_pack<4>(keys, device::slot_at(keys, 7), 0, 8), "outside the head");
  EXPECT_DEATH(device::hadamard<16>(row), "does not divide");
  EXPECT_DEATH(device::angles_on_grid(steps, NAN), "not within");
  EXPECT_DEATH(device::by_axis(AxisMap::sectioned({2, 2}), device::angles_at(steps, 0)),
               "each of its axes");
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
