#include "workloads/sweep.hpp"

#include <algorithm>
#include <random>

#include "workloads/names.hpp"
#include "workloads/rules.hpp"

namespace ropewalk::perf {
namespace {

/// Uses no distribution of the standard library, since those differ between its makers.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(seed) {}

  int between(std::int64_t least, std::int64_t most) {
    return static_cast<int>(least + random_() % (most - least + 1));
  }

  bool one_in(int count) { return between(1, count) == 1; }

  /// A choice that is listed twice is twice as likely.
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

 private:
  std::mt19937_64 random_;
};

int draw_width(Dice& dice) {
  if (dice.one_in(10)) return dice.between(16, 256);
  if (dice.one_in(3)) return 8 * dice.between(4, 32);
  return dice.pick({64, 80, 96, 128, 128, 192, 256});
}

void draw_cache(Dice& dice, Case& c) {
  using enum CacheKind;
  c.cache =
      c.has_concat()
          ? dice.pick({mla, mla, deepseek_fp8})
          : dice.pick({nhd, nhd, nhd, hnd, hnd, x_packed, x_packed_transposed, mla, deepseek_fp8});
  if (dice.one_in(3))
    c.cache_dtype = dice.pick({CacheDtype::e4m3, CacheDtype::e4m3, CacheDtype::e5m2});
  c.scale_per_head = c.cache_dtype != CacheDtype::native && dice.one_in(4);
  c.page_size = dice.pick({1, 16, 16, 16, 32, 48, 64, 128});
  c.slots =
      dice.pick({SlotKind::scattered, SlotKind::in_order, SlotKind::decode, SlotKind::prefill});
  c.store_k = !takes_angles(c.operation) || !dice.one_in(4);
}

void draw_tensors(Dice& dice, Case& c) {
  c.dtype = dice.one_in(5) ? dice.pick({Dtype::float32, Dtype::float32, Dtype::float64})
                           : dice.pick({Dtype::bfloat16, Dtype::bfloat16, Dtype::float16});
  c.layout = dice.one_in(4) ? dice.pick({Layout::left, Layout::head_major})
                            : dice.pick({Layout::right, Layout::packed});
  if (c.is_mla()) {
    c.q_heads = c.kv_heads = dice.between(2, 32);
    c.head_size = c.has_cache() ? dice.pick({256, 512, 512}) : dice.pick({64, 96, 128, 192});
    c.value_size = c.head_size;
    c.rotary_dim = dice.pick({32, 64, 64});
    c.fp8_result = c.has_concat() && dice.one_in(6);
    return;
  }
  c.kv_heads = dice.pick({1, 2, 3, 4, 5, 8, 8, 12, 16, 32});
  c.q_heads = c.kv_heads * dice.between(1, std::min<std::int64_t>(16, 48 / c.kv_heads));
  c.head_size = draw_width(dice);
  c.value_size = c.has_cache() && dice.one_in(8) ? draw_width(dice) : c.head_size;
  c.rotary_dim = c.head_size / 2 * 2;
  if (c.has_cache() && !takes_angles(c.operation)) return;
  c.in_place = !dice.one_in(4);
  c.norm = c.operation == Operation::apply_rms_norm || dice.one_in(3);
  c.unit_offset = c.norm && dice.one_in(4);
}

void draw_rotation(Dice& dice, Case& c) {
  using enum AngleKind;
  c.angles =
      c.has_concat() && dice.one_in(3) ? none : dice.pick({table, table, computed, per_token});
  if (!c.rotates()) return;
  if (!c.is_mla() && dice.one_in(3)) {
    c.rotary_dim = c.head_size * dice.between(1, 3) / 8 * 2;
    if (dice.one_in(4)) c.rotary_offset = c.head_size - c.rotary_dim;
  }
  c.interleaved = dice.one_in(3);
  c.inverse = dice.one_in(10);
  c.native_angles = c.angles != computed && dice.one_in(2);
  if (c.angles == per_token) return;
  c.int32_indices = dice.one_in(4);
  c.adapters = dice.one_in(10) ? dice.between(2, 4) : 0;
  c.ragged_positions = dice.one_in(6);
  const int pairs = static_cast<int>(c.rotary_dim / 2);
  if (c.ragged_positions || !dice.one_in(6)) return;
  c.sections = {pairs - pairs / 3 * 2, pairs / 3, pairs / 3};
  c.interleaved_sections = dice.one_in(2);
}

Case draw_case(Dice& dice) {
  using enum Operation;
  Case c;
  c.workload = "sweep";
  c.yardstick = Yardstick::plain_copy;
  c.angles = AngleKind::none;
  c.operation = dice.one_in(3)
                    ? dice.pick({apply_rms_norm, write_kv_cache, write_kv_cache, gather_kv_cache,
                                 concat_mla_k, concat_mla_q, rope_and_cache_mla})
                    : dice.pick({apply_rope, rope_and_cache, rope_and_cache});
  if (takes_cache(c.operation)) draw_cache(dice, c);
  draw_tensors(dice, c);
  if (takes_angles(c.operation)) draw_rotation(dice, c);
  return c;
}

/// Such a call can reach no plain copy, and there is no ceiling for it either.
bool lacks_a_fair_yardstick(const Case& c) {
  return is_one_of(c.cache, CacheKind::x_packed, CacheKind::x_packed_transposed) &&
         is_one_of(c.slots, SlotKind::scattered, SlotKind::decode) && !c.is_held_apart();
}

/// All that the rest of a row's name leaves out, so that the call can be written into a case file.
std::string described(const Case& c) {
  std::string text = name_of(c.operation) + "+" + name_of(c.layout);
  const auto add = [&](bool applies, const std::string& word, std::int64_t number = -1) {
    if (applies) text.append("+").append(word).append(number < 0 ? "" : std::to_string(number));
  };
  add(!c.is_mla(), "kv", c.kv_heads);
  add(c.value_size != c.head_size, "v", c.value_size);
  add(!c.in_place, "out_of_place");
  add(c.norm, c.unit_offset ? "unit_offset_norm" : "norm");
  add(c.fp8_result, "fp8_result");
  add(c.rotates(), (c.native_angles ? "native_" : "") + name_of(c.angles));
  add(c.rotary_offset != 0, "offset", c.rotary_offset);
  add(c.inverse, "inverse");
  add(c.ragged_positions, "ragged");
  add(!c.sections.empty(), c.interleaved_sections ? "interleaved_sections" : "sections");
  add(c.adapters != 0, "adapters", c.adapters);
  add(c.int32_indices, "int32");
  add(c.has_cache(), name_of(c.cache) + "+page", c.page_size);
  add(c.has_cache(), name_of(c.slots));
  add(c.cache_dtype != CacheDtype::native, name_of(c.cache_dtype));
  add(c.scale_per_head, "scale_per_head");
  add(!c.store_k, "no_store_k");
  return text;
}

}  // namespace

Workload sweep_workload(std::uint64_t seed, int count) {
  Dice dice(seed);
  Workload workload{"sweep", {}, {}};
  while (std::ssize(workload.quick_cases) < count) {
    Case shape = draw_case(dice);
    if (!problem_with(shape).empty() || lacks_a_fair_yardstick(shape)) continue;
    shape.variant = std::to_string(workload.quick_cases.size() + 1) + ":" + described(shape);
    shape.seq_len = 16;
    workload.quick_cases.push_back(shape);
    workload.cases.push_back(shape);
    shape.seq_len = 8192;
    workload.cases.push_back(shape);
  }
  return workload;
}

}  // namespace ropewalk::perf
