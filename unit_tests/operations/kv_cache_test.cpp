#include "support/check.hpp"

namespace ropewalk::test {
namespace {

constexpr std::array kOperations{Operation::write, Operation::rope_and_cache, Operation::gather};
constexpr std::array kOrders{Order::nhd, Order::hnd, Order::x_packed, Order::transposed};
constexpr std::array kSlotKinds{SlotKind::mapping, SlotKind::decode, SlotKind::prefill};

ROPEWALK_SCENARIO_SUITE(KvCache);

TEST_P(KvCache, EveryLayoutHoldsTheSameContents) {
  for (const Operation operation : kOperations) {
    for (const std::int64_t page_size : {16, 8}) {
      const Scenario plain{.operation = operation,
                           .kv_heads = 8,
                           .page_size = page_size,
                           .fp8_cache = page_size == 8};
      Scenario other = plain;
      for (const Order order : kOrders) {
        other.key_order = order;
        other.value_order = order == Order::x_packed ? Order::transposed : order;
        expect_same(other, plain);
      }
    }
  }
}

TEST_P(KvCache, KeysAndValuesInOneBuffer) {
  for (const Sharing sharing : {Sharing::per_page, Sharing::per_pool, Sharing::side_by_side}) {
    expect_right({.operation = Operation::rope_and_cache, .sharing = sharing});
  }
}

TEST_P(KvCache, EveryAddressingModeWithAndWithoutPadding) {
  for (const Operation operation : kOperations) {
    for (const SlotKind slots : kSlotKinds) {
      expect_right({.operation = operation, .slots = slots, .page_size = 3});
      expect_right({.operation = operation, .slots = slots, .has_padding = true});
    }
  }
}

TEST_P(KvCache, ValuesHaveTheirOwnWidth) {
  for (const std::int64_t width : {0, 24, 128}) {
    expect_right({.operation = Operation::rope_and_cache, .value_width = width});
  }
}

TEST_P(KvCache, KCanGoToTheCacheOnly) {
  expect_right({.operation = Operation::rope_and_cache, .store_k = false, .rotary_dim = 32});
}

TEST_P(KvCache, AnyOnePointerOrStrideMayBeOdd) {
  const Scenario plain{.operation = Operation::rope_and_cache,
                       .tokens = 3,
                       .in_place = false,
                       .q_norm = NormKind::native_weight,
                       .page_size = 2};
  Scenario odd = plain;
  for (odd.odd_one_out = 0; odd.odd_one_out < 22; ++odd.odd_one_out) expect_same(odd, plain);
}

TEST_P(KvCache, Fp8WithEveryKindOfScale) {
  for (const Kind fp8 : kFp8Kinds) {
    for (const ScaleKind scales :
         {ScaleKind::none, ScaleKind::number, ScaleKind::per_tensor, ScaleKind::per_head}) {
      expect_right({.operation = Operation::rope_and_cache,
                    .fp8 = fp8,
                    .fp8_cache = true,
                    .fp8_output = true,
                    .scales = scales});
      expect_right(
          {.operation = Operation::gather, .fp8 = fp8, .fp8_cache = true, .scales = scales});
    }
  }
}

TEST_P(KvCache, Float32GoesIntoEither16BitTypeAndComesBack) {
  for (const Operation operation : kOperations) {
    for (const Order order : {Order::nhd, Order::transposed}) {
      for (const std::uint64_t seed : {1, 2}) {
        expect_right({.operation = operation,
                      .half_cache = true,
                      .seed = seed,
                      .key_order = order,
                      .value_order = order});
      }
    }
  }
}

TEST_P(KvCache, TheWholePrologueFromPackedQkv) {
  for (const AngleKind angles : {AngleKind::table, AngleKind::computed}) {
    Scenario prologue{.operation = Operation::rope_and_cache,
                      .q_heads = 32,
                      .kv_heads = 8,
                      .head_size = 128,
                      .value_width = 128,
                      .angles = angles,
                      .rotary_dim = 128,
                      .q_norm = NormKind::native_weight,
                      .k_norm = NormKind::native_weight,
                      .fp8_cache = true,
                      .packed_qkv = true};
    expect_right(prologue);
    prologue.tokens = 2;
    prologue.positions = PositionKind::interleaved_axes;
    prologue.adapters = AdapterKind::by_index;
    expect_right(prologue);
  }
}

TEST_P(KvCache, ALayerWithoutRopeIsStillNormalisedAndCached) {
  for (const NormKind norm : {NormKind::none, NormKind::native_weight}) {
    for (const bool fp8_cache : {false, true}) {
      expect_right({.operation = Operation::rope_and_cache,
                    .angles = AngleKind::none,
                    .q_norm = norm,
                    .k_norm = norm,
                    .fp8_cache = fp8_cache});
    }
  }
  expect_right({.operation = Operation::mla, .angles = AngleKind::none});
}

TEST_P(KvCache, StatusCollectsBadSlotsPagesAndLengths) {
  for (const Operation operation : kOperations) {
    for (const SlotKind slots : {SlotKind::mapping, SlotKind::decode}) {
      expect_right({.operation = operation,
                    .tokens = 24,
                    .slots = slots,
                    .page_size = 2,
                    .defect = Defect::bad_indices});
    }
  }
}

}  // namespace
}  // namespace ropewalk::test
