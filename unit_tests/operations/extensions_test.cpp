// Group formats, the norm's variants, the scale by position and the key shift.
#include "support/check.hpp"

namespace ropewalk::test {
namespace {

ROPEWALK_SCENARIO_SUITE(Extensions);

Scenario in_separate_calls(Scenario scenario, Layout layout) {
  scenario.layout = layout;
  scenario.as_separate_calls = true;
  return scenario;
}

TEST_P(Extensions, EachFormatIsWrittenGatheredAndShifted) {
  for (const GroupFormat& format :
       {formats::vllm_int8, formats::flashinfer_e5m2, formats::nvfp4_swizzled, formats::mxfp8}) {
    for (const Operation operation :
         {Operation::rope_and_cache, Operation::gather, Operation::shift}) {
      const Scenario plain{.operation = operation,
                           .tokens = 3,
                           .q_heads = 1,
                           .kv_heads = 3,
                           .angles = AngleKind::computed,
                           .rotary_dim = 48,
                           .page_size = 4,
                           .has_padding = true,
                           .format = format};
      expect_same(in_separate_calls(plain, Layout::misaligned), plain);
    }
  }
}

TEST_P(Extensions, RecordsHoldElementsBesideTheirScales) {
  const Scenario plain{.operation = Operation::rope_and_cache,
                       .tokens = 3,
                       .q_heads = 2,
                       .k_norm = NormKind::native_weight,
                       .format = formats::vllm_fp8};
  Scenario records = plain;
  records.sharing = Sharing::side_by_side;
  expect_same(records, plain);
}

TEST_P(Extensions, OneGroupIsSharedByLanesThatAreNotAllBusy) {
  for (const auto& [width, rotary_dim] : {std::pair{16, 8}, {96, 64}}) {
    const Scenario plain{.operation = Operation::rope_and_cache,
                         .q_heads = 1,
                         .head_size = width,
                         .rotary_dim = rotary_dim,
                         .interleaved = true,
                         .format = formats::vllm_fp8};
    expect_same(rearranged(plain), plain);
  }
}

TEST_P(Extensions, OneWideHeadOfSeveralGroups) {
  for (const Operation operation : {Operation::write, Operation::gather}) {
    const Scenario plain{.operation = operation,
                         .kv_heads = 1,
                         .head_size = 192,
                         .value_width = 128,
                         .format = GroupFormat{ElementFormat::e2m1, 64, ScaleFormat::e4m3}};
    expect_same(rearranged(plain), plain);
  }
}

TEST_P(Extensions, AHeadMayEndInBfloat16) {
  for (const Operation operation :
       {Operation::rope_and_cache, Operation::gather, Operation::shift}) {
    const Scenario plain{.operation = operation,
                         .tokens = 2,
                         .q_heads = 1,
                         .kv_heads = 1,
                         .head_size = 512,
                         .value_width = 128,
                         .angles = AngleKind::computed,
                         .rotary_offset = 448,
                         .interleaved = true,
                         .k_norm = NormKind::float_weight,
                         .page_size = 2,
                         .format = formats::deepseek_v4.groups};
    expect_same(rearranged(plain), plain);
  }
}

TEST_P(Extensions, EachVariantOfTheNorm) {
  for (const NormVariant& variant :
       {NormVariant{.after_rotation = true}, NormVariant{.across_heads = true},
        NormVariant{.subtract_mean = true, .has_bias = true},
        NormVariant{.subtract_mean = true, .for_each_head = true}}) {
    const Scenario plain{.operation = Operation::rope_and_cache,
                         .tokens = 2,
                         .q_heads = 3,
                         .rotary_dim = 32,
                         .q_norm = NormKind::native_weight,
                         .k_norm = NormKind::float_weight,
                         .v_norm = NormKind::unweighted,
                         .norm_variant = variant,
                         .scales_by_position = variant.after_rotation};
    expect_same(in_separate_calls(plain, Layout::left), plain);
  }
}

TEST_P(Extensions, ANormSpansMoreHeadsThanFitInScratchMemory) {
  const Scenario plain{.operation = Operation::norm,
                       .tokens = 1,
                       .q_heads = 67,
                       .head_size = 136,
                       .q_norm = NormKind::native_weight,
                       .k_norm = NormKind::unweighted,
                       .norm_variant = {.across_heads = true}};
  Scenario other = plain;
  other.layout = Layout::misaligned;
  expect_same(other, plain);
}

TEST_P(Extensions, QIsScaledInALayerWithoutRope) {
  const Scenario plain{.tokens = 5, .angles = AngleKind::none, .scales_by_position = true};
  expect_same(rearranged(plain), plain);
}

TEST_P(Extensions, AWideQThatDoesNotRotateHasTheBitsOfAnyOtherHead) {
  for (const std::int64_t width : {768, 1536, 2048}) {
    const Scenario plain{.operation = Operation::rope_and_cache,
                         .tokens = 3,
                         .q_heads = 1,
                         .kv_heads = 1,
                         .value_width = 512,
                         .q_norm = NormKind::native_weight,
                         .v_norm = NormKind::float_weight,
                         .unrotated_q = width,
                         .has_v_out = true,
                         .has_padding = true};
    expect_same(in_separate_calls(plain, Layout::misaligned), plain);
  }
}

TEST_P(Extensions, EveryBlockOfTheTransformIsWrittenGatheredAndShifted) {
  for (std::int64_t block = 2; block <= 512; block *= 2) {
    for (const Operation operation :
         {Operation::rope_and_cache, Operation::gather, Operation::shift}) {
      const Scenario plain{.operation = operation,
                           .tokens = 2,
                           .q_heads = 1,
                           .kv_heads = 1,
                           .head_size = block < 256 ? 128 : 2 * block,
                           .value_width = 3 * block,
                           .angles = AngleKind::computed,
                           .hadamard = block,
                           .value_hadamard = block,
                           .page_size = 2};
      expect_same(rearranged(plain), plain);
    }
  }
}

TEST_P(Extensions, AQThatChoosesItsScalesIsWrittenForPaddingToo) {
  expect_right({.operation = Operation::rope_and_cache,
                .head_size = 128,
                .hadamard = 128,
                .q_format = formats::deepseek_indexer.groups,
                .has_factors = true,
                .has_padding = true});
}

TEST_P(Extensions, ANormTakesTheSumsOfAllRanks) {
  expect_right({.operation = Operation::rope_and_cache,
                .tokens = 3,
                .q_norm = NormKind::native_weight,
                .k_norm = NormKind::float_weight,
                .norm_variant = {.across_heads = true, .has_sums = true}});
}

TEST_P(Extensions, AShiftSkipsBadDistances) {
  expect_right({.operation = Operation::shift,
                .angles = AngleKind::computed,
                .adapters = AdapterKind::by_index,
                .defect = Defect::bad_indices});
}

}  // namespace
}  // namespace ropewalk::test
