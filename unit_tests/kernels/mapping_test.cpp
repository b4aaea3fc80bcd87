// Shapes at the edges of the ways in which a GPU divides its work.
#include "support/check.hpp"

namespace ropewalk::test {
namespace {

ROPEWALK_SCENARIO_SUITE(Mappings);

Scenario prologue(std::int64_t head_size, std::int64_t rotary_dim) {
  return {.operation = Operation::rope_and_cache,
          .tokens = 3,
          .q_heads = 5,
          .kv_heads = 1,
          .head_size = head_size,
          .value_width = head_size,
          .rotary_dim = rotary_dim,
          .q_norm = NormKind::native_weight,
          .k_norm = NormKind::float_weight};
}

TEST_P(Mappings, ANormHasTheSameBitsWhicheverChannelsRotate) {
  for (const auto& [head_size, rotary_dim] :
       {std::pair(256, 64), {128, 96}, {80, 20}, {72, 72}, {120, 120}}) {
    for (const bool interleaved : {false, true}) {
      Scenario scenario = prologue(head_size, rotary_dim);
      scenario.interleaved = interleaved;
      scenario.rotary_offset = interleaved ? head_size - rotary_dim : 0;
      expect_right(scenario);
    }
  }
}

TEST_P(Mappings, ANormOfHeadsAroundWhatAWarpHolds) {
  for (const std::int64_t head_size : {256, 512, 520, 1024, 1544}) {
    Scenario scenario = prologue(head_size, 64);
    scenario.q_heads = 2;
    expect_right(scenario);
  }
}

TEST_P(Mappings, ANormAcrossHeadsHasTheSameBitsHoweverManyAreInScratchMemory) {
  for (const auto& [heads, head_size] : {std::pair(1, 128), {19, 128}, {37, 48}, {5, 512}}) {
    Scenario plain = prologue(head_size, 32);
    plain.q_heads = heads;
    plain.kv_heads = 2;
    plain.has_padding = true;
    plain.fp8_cache = head_size == 48;
    plain.defect = heads == 19 ? Defect::bad_indices : Defect::none;
    plain.norm_variant = {.across_heads = true};
    Scenario left = plain;
    left.layout = Layout::left;
    expect_same(left, plain);
  }
}

TEST_P(Mappings, ANormAcrossMoreHeadsThanScratchMemoryHolds) {
  for (const bool after_rotation : {false, true}) {
    Scenario scenario = prologue(1024, after_rotation ? 64 : 22);
    scenario.tokens = 2;
    scenario.q_heads = 21;
    scenario.norm_variant = {.across_heads = true, .after_rotation = after_rotation};
    Scenario left = scenario;
    left.layout = Layout::left;
    expect_same(left, scenario);
  }
}

TEST_P(Mappings, AHeadOrItsAnglesExceedScratchMemory) {
  for (const auto& [head_size, rotary_dim] : {std::pair(20608, 64), {10496, 10496}}) {
    Scenario plain = prologue(head_size, rotary_dim);
    plain.tokens = plain.q_heads = 1;
    plain.value_width = 8;
    plain.page_size = 1;
    plain.angles = AngleKind::by_token;
    Scenario separate = plain;
    separate.as_separate_calls = true;
    expect_same(separate, plain);
  }
}

TEST_P(Mappings, TeamsOfSeveralTokensWithBadOnesAmongThem) {
  for (const std::int64_t rotary_dim : {32, 20}) {
    Scenario plain = prologue(64, rotary_dim);
    plain.tokens = 70;
    plain.q_heads = 11;
    plain.in_place = false;
    plain.has_padding = plain.fills_with_nan = plain.scales_by_position = true;
    plain.slots = SlotKind::prefill;
    plain.defect = Defect::bad_indices;
    plain.norm_variant = {.subtract_mean = true, .has_bias = true, .for_each_head = true};
    if (rotary_dim == 20) plain.format = formats::nvfp4;
    Scenario left = plain;
    left.layout = Layout::left;
    if (!plain.format) left.value_order = Order::transposed;
    expect_same(left, plain);
  }
}

TEST_P(Mappings, SeveralTilesOfTokensWithBadOnesAmongThem) {
  for (const Defect defect : {Defect::none, Defect::bad_indices}) {
    Scenario plain = prologue(128, 64);
    plain.tokens = 37;
    plain.has_padding = true;
    plain.defect = defect;
    Scenario left = plain;
    left.layout = Layout::left;
    expect_same(left, plain);
  }
}

TEST_P(Mappings, APrefillToAndFromPagesThatRunAlongTokens) {
  for (const Operation operation :
       {Operation::write, Operation::gather, Operation::rope_and_cache}) {
    const Scenario plain{.operation = operation,
                         .tokens = 70,
                         .q_heads = 1,
                         .kv_heads = 3,
                         .value_width = 48,
                         .slots = SlotKind::prefill,
                         .fp8_cache = operation != Operation::write,
                         .scales = ScaleKind::per_head};
    Scenario packed = plain;
    packed.key_order = Order::x_packed;
    packed.value_order = Order::transposed;
    expect_same(packed, plain);
  }
}

TEST_P(Mappings, ShardsTooSmallToFillAWarp) {
  Scenario scenario = prologue(64, 64);
  scenario.tokens = 21;
  scenario.q_heads = 3;
  scenario.fp8_cache = true;
  expect_right(scenario);
}

}  // namespace
}  // namespace ropewalk::test
