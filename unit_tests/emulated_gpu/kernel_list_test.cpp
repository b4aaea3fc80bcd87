// Which entry of the list of kernels a call gets.
#include <string>
#include <utility>

#include "emulated_gpu/launch.hpp"
#include "kernels/gpu/choice.hpp"
#include "kernels/gpu/team_order.hpp"
#include "support/check.hpp"

namespace ropewalk::test {
namespace {

using detail::AngleAxis;
using detail::CacheAxis;
using detail::Features;
using detail::kKernels;
using detail::Mapping;
using detail::StepAxis;
using detail::Threads;

constexpr detail::GpuSize kH200{.warp = 32, .threads = std::int64_t{132} * 2048};

std::string name_of(const Features& entry) {
  const auto word = [](auto value, std::initializer_list<const char*> words) {
    return std::string(words.begin()[static_cast<int>(value)]);
  };
  const std::string steps =
      word(entry.steps, {" plain", " norm", " encoded", "", " gather", " shift"});
  if (entry.mapping == Mapping::tiles) return "tiles" + steps;
  if (entry.mapping == Mapping::teams) {
    return "teams" + steps + " " + std::to_string(entry.pack_bytes) +
           (entry.threads == Threads::one_head ? " one row" : "") + (entry.loops ? " loops" : "");
  }
  return word(entry.threads, {"one head", "two heads", "small blocks", "batches", "any heads"}) +
         steps + word(entry.angles, {"", " table", " native", " computed", " any"}) +
         word(entry.cache, {"", " slots", " pages"});
}

class KernelList : public testing::Test {
 protected:
  ~KernelList() override { emulation().gpu = before_; }

  static void run_checked(const Scenario& scenario) {
    EXPECT_EQ(check(*backends().front(), scenario).failure, "") << scenario;
  }

  /// On an H200, at 16 tokens and at 8,196.
  static std::string kernels_of(Scenario scenario) {
    scenario.tokens = 2;
    run_checked(scenario);
    const auto with_tokens = [](std::int64_t tokens) {
      detail::Plan plan = emulation().last_plan;
      plan.tokens = tokens;
      detail::fold_wide_heads(plan);
      return name_of(kKernels.at(detail::choose_kernel(plan, kH200).entry));
    };
    return with_tokens(16) + ", " + with_tokens(8196);
  }

 private:
  detail::GpuSize before_ = emulation().gpu;
};

/// The least that leads to an entry.
Scenario scenario_for(const Features& entry, Kind kind) {
  Scenario s{.kind = kind, .q_heads = 3};
  const bool rotates = entry.angles != AngleAxis::none;
  if (entry.cache != CacheAxis::none) {
    s.operation = rotates ? Operation::rope_and_cache : Operation::write;
  } else if (!rotates) {
    s.operation = entry.steps == StepAxis::norm ? Operation::norm : Operation::concat_k;
  }
  if (!rotates) s.angles = AngleKind::none;
  if (entry.angles == AngleAxis::native_table) s.angles = AngleKind::native_table;
  if (entry.angles == AngleAxis::computed) s.angles = AngleKind::computed;
  if (entry.angles == AngleAxis::any) s.positions = PositionKind::sectioned_axes;
  if (entry.cache == CacheAxis::any) s.slots = SlotKind::decode;

  if (entry.steps == StepAxis::norm || entry.steps == StepAxis::extended)
    s.q_norm = s.k_norm = NormKind::native_weight;
  s.norm_variant.has_bias = entry.steps == StepAxis::extended;
  s.fp8_cache = entry.steps == StepAxis::encoded || entry.pack_bytes == 32;
  if (entry.steps == StepAxis::gather) s.operation = Operation::gather;
  if (entry.steps == StepAxis::gather && entry.loops && entry.pack_bytes == 16 &&
      kind != Kind::byte)
    s.hadamard = 16;
  if (entry.threads == Threads::any_heads) s.kv_heads = 40;
  if (entry.steps == StepAxis::shift) {
    s.operation = Operation::shift;
    s.angles = AngleKind::computed;
  }

  s.inverse = entry.threads == Threads::batches;
  if (entry.threads == Threads::small_blocks) s.rotary_dim = 16;
  // Heads that only rotate share a thread soonest beside a concat.
  if (entry.threads == Threads::two_heads && entry.steps == StepAxis::plain && rotates &&
      entry.cache == CacheAxis::simple) {
    s.operation = Operation::mla;
  }
  if (entry.mapping == Mapping::tiles) s.layout = Layout::left;
  if (entry.loops && entry.pack_bytes == 16 && s.has_q()) s.layout = Layout::left;
  if (entry.splits_packs && entry.angles != AngleAxis::none) s.rotary_dim = 3 * 16 / size_of(kind);
  if (entry.mapping == Mapping::channels && entry.pack_bytes == 8) s.rotary_dim = 24;
  if (entry.mapping == Mapping::teams && entry.pack_bytes < 16)
    s.head_size = 64 + std::max(entry.pack_bytes / 2, 1);
  return s;
}

TEST_F(KernelList, EveryEntryIsChosenAndRightForEachOfItsTypes) {
  for (std::size_t number = 0; number < kKernels.size(); ++number) {
    const Features& entry = kKernels[number];
    const bool is_short = entry.mapping != Mapping::tiles && entry.threads == Threads::one_head;
    emulation().gpu = is_short ? kH200 : detail::GpuSize{.warp = 32, .threads = 8};
    for (const Kind kind :
         {Kind::byte, Kind::float16, Kind::bfloat16, Kind::float32, Kind::float64}) {
      if ((entry.types & size_of(kind)) == 0) continue;
      for (const std::int64_t tokens : {6, 7}) {  // With early loads and without.
        Scenario scenario = scenario_for(entry, kind);
        scenario.tokens = tokens;
        run_checked(scenario);
        EXPECT_EQ(emulation().last_entry, number)
            << name_of(entry) << " became " << name_of(kKernels.at(emulation().last_entry));
      }
    }
  }
}

Scenario layer(std::int64_t q_heads, std::int64_t kv_heads, std::int64_t head_size,
               std::int64_t rotary_dim, NormKind norm = NormKind::none, NormVariant variant = {}) {
  return {.operation = Operation::rope_and_cache,
          .q_heads = q_heads,
          .kv_heads = kv_heads,
          .head_size = head_size,
          .value_width = head_size,
          .rotary_dim = rotary_dim,
          .q_norm = norm,
          .k_norm = norm,
          .norm_variant = variant,
          .packed_qkv = true};
}

template <class Member, class Value>
Scenario with(Scenario scenario, Member Scenario::*member, Value value) {
  scenario.*member = value;
  return scenario;
}

TEST_F(KernelList, TheCommonestLayersGetTheChannelMapping) {
  const Scenario llama = layer(32, 8, 128, 128);
  const Scenario qwen3 = layer(32, 8, 128, 128, NormKind::native_weight);
  EXPECT_EQ(kernels_of(llama), "one head plain table slots, two heads plain table slots");
  EXPECT_EQ(kernels_of(with(llama, &Scenario::operation, Operation::rope)),
            "one head plain table, one head plain table");
  EXPECT_EQ(kernels_of(with(llama, &Scenario::operation, Operation::write)),
            "one head plain slots, two heads plain slots");
  const Scenario decode = with(llama, &Scenario::slots, SlotKind::decode);
  EXPECT_EQ(kernels_of(decode), "one head plain table pages, teams 16");
  EXPECT_EQ(kernels_of(with(decode, &Scenario::operation, Operation::write)),
            "any heads plain pages, any heads plain pages");
  EXPECT_EQ(kernels_of(with(llama, &Scenario::angles, AngleKind::computed)),
            "one head plain computed slots, two heads plain computed slots");
  EXPECT_EQ(kernels_of(qwen3), "one head norm table slots, two heads norm table slots");
  EXPECT_EQ(kernels_of(with(qwen3, &Scenario::fp8_cache, true)),
            "one head encoded table slots, two heads encoded table slots");
  EXPECT_EQ(kernels_of(with(with(qwen3, &Scenario::operation, Operation::rope),
                            &Scenario::has_v_out, true)),
            "one head norm table slots, two heads norm table slots");
  const Scenario gemma3 = layer(32, 16, 256, 256, NormKind::unit_offset);
  EXPECT_EQ(kernels_of(with(gemma3, &Scenario::angles, AngleKind::native_table)),
            "one head encoded native slots, two heads encoded native slots");
  const Scenario neox = with(layer(32, 32, 128, 32), &Scenario::operation, Operation::rope);
  EXPECT_EQ(kernels_of(neox), "one head plain table, small blocks plain table");
  EXPECT_EQ(kernels_of(layer(32, 8, 120, 120)),
            "any heads plain table slots, any heads plain table slots");
  const Scenario deepseek{
      .operation = Operation::mla, .q_heads = 16, .value_width = 512, .interleaved = true};
  EXPECT_EQ(kernels_of(deepseek), "one head plain table slots, two heads plain table slots");
}

TEST_F(KernelList, OtherLayersGetTeamsWithTheWidestPacks) {
  const NormKind weight = NormKind::native_weight;
  const Scenario qwen3 = layer(32, 8, 128, 128, weight);
  const Scenario olmo2 = layer(40, 8, 128, 128, weight, {.across_heads = true});
  const Scenario minimax = layer(48, 8, 128, 64, weight, {.across_heads = true});
  const Scenario hunyuan = layer(32, 8, 128, 128, weight, {.after_rotation = true});
  const Scenario cohere = layer(64, 8, 128, 128, weight, {.subtract_mean = true});
  for (const Scenario& scenario :
       {olmo2, hunyuan, cohere, with(minimax, &Scenario::fp8_cache, true),
        with(qwen3, &Scenario::positions, PositionKind::interleaved_axes),
        with(qwen3, &Scenario::slots, SlotKind::prefill),
        with(qwen3, &Scenario::format, formats::nvfp4),
        with(with(qwen3, &Scenario::format, formats::mxfp4), &Scenario::hadamard, 128),
        with(layer(64, 1, 128, 64), &Scenario::q_format, formats::deepseek_indexer.groups),
        layer(12, 2, 128, 64, weight, {.across_heads = true, .has_sums = true}),
        with(with(layer(1, 1, 64, 64, weight), &Scenario::unrotated_q, 1536),
             &Scenario::value_width, 512),
        with(layer(40, 8, 128, 128), &Scenario::scales_by_position, true)}) {
    EXPECT_EQ(kernels_of(scenario), "teams 16 one row, teams 16") << scenario;
  }
  const Scenario stablelm = layer(32, 8, 160, 40, weight, {.subtract_mean = true});
  EXPECT_EQ(kernels_of(stablelm), "teams 16 one row, teams 16");
  const Scenario openllama = layer(32, 32, 100, 100);
  EXPECT_EQ(kernels_of(openllama), "teams 8 loops, teams 8 loops");
}

TEST_F(KernelList, CallsThatReadACacheGetTeams) {
  const Scenario fp8 = with(layer(32, 8, 128, 128), &Scenario::fp8_cache, true);
  EXPECT_EQ(kernels_of(with(fp8, &Scenario::operation, Operation::gather)),
            "teams gather 16 one row, teams gather 16");
  const Scenario shift = with(fp8, &Scenario::operation, Operation::shift);
  EXPECT_EQ(kernels_of(with(shift, &Scenario::angles, AngleKind::computed)),
            "teams shift 32 one row, teams shift 32");
}

TEST_F(KernelList, ACallInLayoutLeftGetsTiles) {
  const Scenario apart = with(layer(32, 8, 128, 128), &Scenario::packed_qkv, false);
  EXPECT_EQ(kernels_of(with(apart, &Scenario::layout, Layout::left)), "tiles plain, tiles plain");
}

}  // namespace
}  // namespace ropewalk::test
