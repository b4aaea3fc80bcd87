#include "support/check.hpp"

namespace ropewalk::test {
namespace {

ROPEWALK_SCENARIO_SUITE(Mla);

TEST_P(Mla, ConcatsCopyBitsForAnyHeadCountAndWidths) {
  for (const Operation operation : {Operation::concat_k, Operation::concat_q}) {
    for (const auto& [heads, nope, rope] :
         {std::array{16, 128, 64}, {1, 512, 64}, {5, 24, 8}, {3, 7, 3}, {2, 0, 16}, {2, 16, 0}}) {
      Scenario concat{.operation = operation,
                      .tokens = 3,
                      .q_heads = heads,
                      .head_size = rope,
                      .value_width = nope,
                      .angles = AngleKind::none};
      expect_right(concat);
      concat.kind = Kind::byte;
      expect_right(concat);
    }
  }
}

TEST_P(Mla, ConcatsRotateAndQuantiseOnTheWay) {
  for (const Operation operation : {Operation::concat_k, Operation::concat_q}) {
    for (const bool fp8 : {false, true}) {
      expect_right({.operation = operation,
                    .value_width = 128,
                    .interleaved = true,
                    .fp8_output = fp8,
                    .scales = ScaleKind::per_head});
    }
    expect_right({.operation = operation, .angles = AngleKind::none, .fp8_output = true});
  }
}

TEST_P(Mla, TheWholePrologue) {
  for (const bool fp8 : {false, true}) {
    for (const SlotKind slots : {SlotKind::mapping, SlotKind::prefill}) {
      expect_right({.operation = Operation::mla,
                    .q_heads = 3,
                    .value_width = 512,
                    .interleaved = true,
                    .slots = slots,
                    .has_padding = true,
                    .fp8_cache = fp8});
    }
  }
}

TEST_P(Mla, DeepSeeksEntryOf656Bytes) {
  for (const ScaleKind scales : {ScaleKind::deepseek, ScaleKind::deepseek_power_of_two}) {
    const Scenario scenario{.operation = Operation::mla,
                            .kind = std::get<1>(GetParam()),
                            .value_width = 512,
                            .interleaved = true,
                            .has_padding = true,
                            .fp8_cache = true,
                            .scales = scales};
    if (scenario.kind != Kind::float64) {
      expect_right(scenario);
    } else {
      EXPECT_NE(check(backend(), scenario).failure.find("needs float64"), std::string::npos);
    }
  }
}

}  // namespace
}  // namespace ropewalk::test
