#include "workloads/sweep.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <tuple>
#include <utility>

#include "workloads/names.hpp"
#include "workloads/operands.hpp"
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

  template <class T, std::size_t Count>
  T pick(const std::array<T, Count>& choices) {
    return choices[between(0, Count - 1)];
  }

  template <class Enum>
  Enum from(Enum first, Enum last) {
    return static_cast<Enum>(between(static_cast<int>(first), static_cast<int>(last)));
  }

 private:
  std::mt19937_64 random_;
};

using Widths = std::pair<std::int64_t, std::int64_t>;

// The heads of public models: those that rotate whole, and the others with their rotary widths.
constexpr std::array<std::int64_t, 14> kWholeHeads{64,  64,  72,  80,  96,  120, 128,
                                                   128, 128, 128, 128, 192, 256, 256};
constexpr std::array<Widths, 13> kPartialHeads{{{64, 16},
                                                {64, 32},
                                                {80, 20},
                                                {80, 32},
                                                {96, 24},
                                                {128, 32},
                                                {128, 64},
                                                {128, 96},
                                                {160, 40},
                                                {192, 64},
                                                {256, 64},
                                                {256, 128},
                                                {512, 64}}};

bool has_model_widths(const Case& c) {
  if (c.is_mla()) return true;
  const auto has = [](const auto& all, auto one) {
    return std::count(all.begin(), all.end(), one) > 0;
  };
  const auto is_head = [&](std::int64_t width) {
    return has(kWholeHeads, width) || std::any_of(kPartialHeads.begin(), kPartialHeads.end(),
                                                  [&](Widths x) { return x.first == width; });
  };
  return is_head(c.head_size) && is_head(c.value_size) &&
         (c.rotary_dim == c.head_size || has(kPartialHeads, Widths{c.head_size, c.rotary_dim}));
}

/// Of a head and of its rotation.
Widths draw_widths(Dice& dice, const Case& c) {
  if (c.cache == CacheKind::entry) return {entry_format_of(c.format).width, 64};
  const bool is_partial = takes_angles(c.operation) && dice.one_in(3);
  const std::int64_t unit = c.has_format() ? width_unit_of(c.format) : 1;
  if (dice.one_in(5)) {
    const std::int64_t step = std::max<std::int64_t>(unit, dice.pick({1, 8}));
    const std::int64_t width = step * dice.between((16 + step - 1) / step, 256 / step);
    return {width, 2 * (is_partial ? dice.between(3, width / 2) : width / 2)};
  }
  while (true) {
    const std::int64_t whole = dice.pick(kWholeHeads);
    const Widths widths = is_partial ? dice.pick(kPartialHeads) : Widths{whole, whole};
    if (widths.first % unit == 0) return widths;
  }
}

void draw_storage(Dice& dice, Case& c) {
  using enum CacheKind;
  const bool may_be_mla = c.operation != Operation::rope_and_cache;
  if (c.has_concat() || (may_be_mla && dice.one_in(8))) {
    c.cache = dice.pick({mla, mla, deepseek_fp8});
  } else if (dice.one_in(6)) {
    c.cache = entry;
    c.format = dice.from(Format::deepseek_v32_no_rope, Format::deepseek_indexer_fp4);
  } else if (dice.one_in(3)) {
    c.format = dice.from(Format::vllm_fp8, Format::mxfp8);
    c.cache = c.format == Format::nvfp4_swizzled ? hnd : dice.pick({nhd, nhd, hnd});
  } else {
    c.cache = dice.pick({nhd, nhd, nhd, nhd, hnd, hnd, x_packed, x_packed_transposed});
  }
  if (!c.has_format() && c.cache != deepseek_fp8 && dice.one_in(3))
    c.cache_dtype = dice.pick({CacheDtype::e4m3, CacheDtype::e4m3, CacheDtype::e5m2});
  c.scale_per_head = c.cache_dtype != CacheDtype::native && dice.one_in(4);
}

void draw_slots(Dice& dice, Case& c) {
  using enum SlotKind;
  c.page_size = dice.pick({1, 16, 16, 16, 32, 48, 64, 128});
  c.slots = c.operation == Operation::copy_pages
                ? in_order
                : dice.pick({scattered, in_order, decode, prefill});
  c.page_lists = c.has_block_table() && dice.one_in(2);
  c.store_k = !takes_angles(c.operation) || c.reads_cache() || !dice.one_in(4);
}

void draw_shape(Dice& dice, Case& c) {
  c.dtype = dice.one_in(5) ? dice.pick({Dtype::float32, Dtype::float32, Dtype::float64})
                           : dice.pick({Dtype::bfloat16, Dtype::bfloat16, Dtype::float16});
  if (c.is_mla()) {
    const bool is_deepseek = c.cache == CacheKind::deepseek_fp8;
    c.q_heads = c.kv_heads = dice.between(2, 32);
    c.head_size = c.has_cache() ? dice.pick({is_deepseek ? 512 : 256, 512, 512})
                                : dice.pick({64, 96, 128, 192});
    c.value_size = c.head_size;
    c.rotary_dim = is_deepseek ? 64 : dice.pick({32, 64, 64});
    c.fp8_result = c.has_concat() && dice.one_in(6);
    return;
  }
  c.kv_heads = c.cache == CacheKind::entry ? 1 : dice.pick({1, 2, 3, 4, 5, 8, 8, 12, 16, 32});
  c.q_heads = c.kv_heads * dice.between(1, std::min<std::int64_t>(16, 48 / c.kv_heads));
  std::tie(c.head_size, c.rotary_dim) = draw_widths(dice, c);
  c.value_size = c.has_values() && dice.one_in(8) ? draw_widths(dice, c).first : c.head_size;
}

void draw_activations(Dice& dice, Case& c) {
  if (is_one_of(c.operation, Operation::shift_keys, Operation::copy_pages)) return;
  c.layout = dice.one_in(4) ? dice.pick({Layout::left, Layout::head_major})
                            : dice.pick({Layout::right, Layout::packed});
  c.batched = c.slots != SlotKind::decode && dice.one_in(4);
  if (!c.batched) return;
  c.batch = dice.between(2, 5);
  c.batch_gap = dice.one_in(2) ? dice.between(1, 9) : 0;
}

void draw_norm(Dice& dice, Case& c) {
  using enum NormVariant;
  c.v_norm = c.operation == Operation::rope_and_cache && c.has_values() && dice.one_in(8);
  c.norm = c.operation == Operation::apply_rms_norm || !dice.one_in(c.is_backward() ? 3 : 2);
  if (!c.norm) return;
  if (dice.one_in(2)) c.norm_variants.push_back(dice.pick({across_heads, layer_norm}));
  if (takes_angles(c.operation) && dice.one_in(4)) c.norm_variants.push_back(after_rotation);
  if (c.has_variant(across_heads) || dice.one_in(4)) c.norm_weights = WeightKind::per_head;
  if (dice.one_in(8)) {
    c.norm_weights = WeightKind::none;
    return;
  }
  c.unit_offset = dice.one_in(4);
  c.norm_bias = dice.one_in(c.has_variant(layer_norm) ? 2 : 8);
}

void draw_positions(Dice& dice, Case& c) {
  c.int32_indices = dice.one_in(4);
  c.adapters = dice.one_in(10) ? dice.between(2, 4) : 0;
  if (c.operation == Operation::shift_keys) return;
  if (c.angles == AngleKind::computed && c.adapters == 0 && dice.one_in(3)) {
    c.positions = PositionKind::grid;
  } else if (dice.one_in(6)) {
    c.positions = PositionKind::ragged;
  }
  const bool has_position = c.angles == AngleKind::computed ? !c.has_grid() : c.adapters == 0;
  c.position_scale = has_position &&
                     is_one_of(c.operation, Operation::apply_rope, Operation::rope_and_cache) &&
                     dice.one_in(5);
  if (c.has_ragged_positions() || !(c.has_grid() || dice.one_in(5))) return;
  const int pairs = static_cast<int>(c.rotary_dim / 2);
  const int axes = c.has_grid() ? dice.between(2, 3) : 3;
  c.sections.assign(axes, pairs / axes);
  c.sections[0] += pairs % axes;
  c.interleaved_sections = !c.has_grid() && dice.one_in(2);
}

void draw_rotation(Dice& dice, Case& c) {
  using enum AngleKind;
  c.angles = dice.pick({table, table, computed, computed, per_token});
  if (c.operation == Operation::shift_keys) c.angles = computed;
  if (c.has_concat() && !c.has_cache() && dice.one_in(3)) c.angles = none;
  if (!c.rotates()) return;
  if (!c.is_mla() && dice.one_in(c.cache == CacheKind::entry ? 2 : 4))
    c.rotary_offset = c.head_size - c.rotary_dim;
  c.interleaved = dice.one_in(3);
  c.inverse = dice.one_in(10);
  c.native_angles = c.angles != computed && dice.one_in(2);
  if (c.angles != per_token) draw_positions(dice, c);
}

/// What the case cannot have makes it illegal, and it is then drawn again.
void draw_outputs(Dice& dice, Case& c) {
  using enum Operation;
  const auto block_for = [&](std::int64_t width) {
    return std::gcd<std::int64_t>(width, dice.pick({32, 128, 512}));
  };
  const bool may_transform = is_one_of(c.operation, apply_rope, rope_and_cache, write_kv_cache,
                                       gather_kv_cache, shift_keys);
  if (c.operation == apply_hadamard || (may_transform && dice.one_in(7))) {
    c.hadamard = block_for(c.is_mla() ? c.rotary_dim : c.head_size);
    if (c.has_values() && dice.one_in(2)) c.value_hadamard = block_for(c.value_size);
  }
  c.norm_sums = c.has_variant(NormVariant::across_heads) && !c.is_backward() &&
                !c.has_variant(NormVariant::after_rotation) && dice.one_in(3);
  if (!is_one_of(c.operation, apply_rope, rope_and_cache)) return;
  c.v_out = dice.one_in(10);
  if (c.norm_variants.empty() && dice.one_in(10)) {
    c.unrotated_q = dice.pick({768, 1024, 1536, 2048});
    c.q_heads = 1;
  }
  if (c.batched || !dice.one_in(8)) return;
  c.q_format =
      dice.pick({Format::flashinfer_e4m3, Format::vllm_int8, Format::nvfp4, Format::mxfp8});
  c.q_factors = c.q_format == Format::flashinfer_e4m3 && dice.one_in(2);
}

Case draw_case(Dice& dice) {
  using enum Operation;
  Case c;
  c.workload = "sweep";
  c.yardstick = Yardstick::plain_copy;
  c.angles = AngleKind::none;
  c.operation = dice.one_in(3)
                    ? dice.pick({apply_rms_norm, write_kv_cache, write_kv_cache, gather_kv_cache,
                                 gather_kv_cache, shift_keys, shift_keys, copy_pages, concat_mla_k,
                                 concat_mla_q, rope_and_cache_mla, apply_hadamard, sum_squares})
                    : dice.pick({apply_rope, apply_rope_backward, rope_and_cache, rope_and_cache,
                                 rope_and_cache});
  if (takes_cache(c.operation)) {
    draw_storage(dice, c);
    draw_slots(dice, c);
  }
  draw_shape(dice, c);
  draw_activations(dice, c);
  if (is_one_of(c.operation, apply_rope, apply_rope_backward, apply_rms_norm, rope_and_cache)) {
    c.in_place = !c.store_k || !dice.one_in(4);
    draw_norm(dice, c);
  }
  if (takes_angles(c.operation)) draw_rotation(dice, c);
  draw_outputs(dice, c);
  c.group = has_model_widths(c) ? "model_widths" : "odd_widths";
  return c;
}

/// The length of each of `batch` sequences that have about `tokens`, but no multiple of 8 of them.
std::int64_t draw_length(Dice& dice, std::int64_t batch, std::int64_t tokens, std::int64_t spread) {
  const std::int64_t length = dice.between(tokens - spread, tokens + spread) / batch;
  return length * batch % 8 == 0 ? length + 1 : length;
}

/// All that the rest of a row's name leaves out, so that the call can be written into a case file.
std::string described(const Case& c) {
  std::string text = name_of(c.operation) + "+" + name_of(c.layout);
  const auto add = [&](bool applies, const std::string& word, std::int64_t number = -1) {
    if (applies) text.append("+").append(word).append(number < 0 ? "" : std::to_string(number));
  };
  add(!c.is_mla(), "kv", c.kv_heads);
  add(c.value_size != c.head_size, "v", c.value_size);
  add(c.batched, "batched");
  add(c.batch_gap != 0, "gap", c.batch_gap);
  add(!c.in_place, "out_of_place");
  add(c.norm, c.unit_offset ? "unit_offset_norm" : "norm");
  for (const NormVariant variant : c.norm_variants) add(true, name_of(variant));
  add(c.norm_weights != WeightKind::shared, "weights_" + name_of(c.norm_weights));
  add(c.norm_bias, "bias");
  add(c.v_norm, "v_norm");
  add(c.position_scale, "position_scale");
  add(c.fp8_result, "fp8_result");
  add(c.norm_sums, "sums");
  add(c.unrotated_q != 0, "unrotated_q", c.unrotated_q);
  add(c.v_out, "v_out");
  add(c.q_format != Format::none, "q_" + name_of(c.q_format));
  add(c.q_factors, "q_factors");
  add(c.hadamard != 0, "hadamard", c.hadamard);
  add(c.value_hadamard != 0, "value_hadamard", c.value_hadamard);
  add(c.rotates(), (c.native_angles ? "native_" : "") + name_of(c.angles));
  add(c.rotary_offset != 0, "offset", c.rotary_offset);
  add(c.inverse, "inverse");
  add(c.positions != PositionKind::random, name_of(c.positions));
  add(!c.sections.empty(), c.interleaved_sections ? "interleaved_sections" : "sections",
      std::ssize(c.sections));
  add(c.adapters != 0, "adapters", c.adapters);
  add(c.int32_indices, "int32");
  add(c.has_cache(), name_of(c.cache) + "+page", c.page_size);
  add(c.has_cache(), name_of(c.slots));
  add(c.page_lists, "page_lists");
  add(c.has_format(), name_of(c.format));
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
    if (!problem_with(shape).empty()) continue;
    shape.variant = std::to_string(workload.quick_cases.size() + 1) + ":" + described(shape);
    shape.seq_len = draw_length(dice, shape.batch, 16, 3);
    workload.quick_cases.push_back(shape);
    workload.cases.push_back(shape);
    shape.seq_len = draw_length(dice, shape.batch, 500, 30);
    workload.cases.push_back(shape);
    shape.seq_len = draw_length(dice, shape.batch, 8196, 60);
    workload.cases.push_back(shape);
  }
  return workload;
}

}  // namespace ropewalk::perf
