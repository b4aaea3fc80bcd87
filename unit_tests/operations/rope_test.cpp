#include "support/check.hpp"

namespace ropewalk::test {
namespace {

ROPEWALK_SCENARIO_SUITE(Rope);

TEST_P(Rope, BothPairingsWithEveryAngleSource) {
  for (const bool interleaved : {false, true}) {
    for (const AngleKind angles : {AngleKind::table, AngleKind::native_table, AngleKind::half_table,
                                   AngleKind::by_token, AngleKind::computed}) {
      expect_right({.angles = angles, .interleaved = interleaved});
    }
  }
}

TEST_P(Rope, PartialRotaryAtAnyOffset) {
  for (const std::int64_t offset : {0, 3, 16, 64}) {
    for (const bool in_place : {true, false}) {
      expect_right(
          {.head_size = 96, .in_place = in_place, .rotary_dim = 32, .rotary_offset = offset});
    }
  }
}

TEST_P(Rope, WidthsThatAreNoMultipleOfAVector) {
  for (const std::int64_t width : {2, 6, 20, 40, 120}) {
    expect_right({.head_size = width + 1, .in_place = false, .rotary_dim = width});
    expect_right({.head_size = width, .rotary_dim = width, .interleaved = true});
  }
}

TEST_P(Rope, VeryWideHeads) {
  expect_right({.tokens = 2, .q_heads = 1, .kv_heads = 1, .head_size = 4608, .rotary_dim = 4608});
}

TEST_P(Rope, Inverse) { expect_right({.inverse = true}); }

TEST_P(Rope, WithoutK) { expect_right({.has_k = false}); }

TEST_P(Rope, HeadCountsAreIndependent) {
  expect_right({.q_heads = 3, .kv_heads = 7});
  expect_right({.q_heads = 0});
  expect_right({.kv_heads = 0});
}

TEST_P(Rope, NoTokens) { expect_right({.tokens = 0}); }

TEST_P(Rope, SlicesOfPackedQkvLeaveVAlone) { expect_same({.packed_qkv = true}, {}); }

TEST_P(Rope, OutOfPlaceHasTheBitsOfInPlace) { expect_same({.in_place = false}, {}); }

TEST_P(Rope, MixedAdapters) {
  expect_right({.adapters = AdapterKind::by_index});
  expect_same({.adapters = AdapterKind::by_row_offset}, {.adapters = AdapterKind::by_index});
  expect_right({.angles = AngleKind::computed, .adapters = AdapterKind::by_index});
}

TEST_P(Rope, RaggedAndMultiAxisPositions) {
  for (const PositionKind positions :
       {PositionKind::ragged, PositionKind::sectioned_axes, PositionKind::interleaved_axes}) {
    for (const AngleKind angles : {AngleKind::table, AngleKind::computed}) {
      expect_right({.angles = angles, .positions = positions});
      expect_right({.angles = angles,
                    .interleaved = true,
                    .positions = positions,
                    .adapters = AdapterKind::by_index,
                    .has_padding = true});
    }
  }
}

TEST_P(Rope, StatusCollectsBadTokensAndTheRestAreDone) {
  for (const AdapterKind adapters :
       {AdapterKind::none, AdapterKind::by_index, AdapterKind::by_row_offset}) {
    expect_right({.tokens = 24, .adapters = adapters, .defect = Defect::bad_indices});
  }
}

ROPEWALK_SCENARIO_SUITE(Norm);

TEST_P(Norm, EveryKindOfWeight) {
  for (const NormKind norm : {NormKind::unweighted, NormKind::native_weight, NormKind::float_weight,
                              NormKind::unit_offset}) {
    expect_right({.operation = Operation::norm, .q_norm = norm, .k_norm = NormKind::native_weight});
  }
}

TEST_P(Norm, AnyHeadSize) {
  for (const std::int64_t size : {2, 7, 80, 96, 128, 256, 520, 2048}) {
    expect_right({.tokens = 3,
                  .head_size = size,
                  .rotary_dim = size / 2 * 2,
                  .q_norm = NormKind::native_weight,
                  .k_norm = NormKind::unit_offset});
  }
}

TEST_P(Norm, CoversTheChannelsThatDoNotRotate) {
  expect_right({.head_size = 128, .rotary_dim = 32, .k_norm = NormKind::float_weight});
}

}  // namespace
}  // namespace ropewalk::test
