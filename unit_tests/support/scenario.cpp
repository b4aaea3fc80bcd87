#include "support/scenario.hpp"

#include <algorithm>
#include <numeric>

#include "support/random.hpp"

namespace ropewalk::test {
namespace {

template <class Enum>
Enum any_up_to(Random& random, Enum last) {
  return static_cast<Enum>(random.between(0, static_cast<int>(last)));
}

void draw_shape(Random& random, Scenario& s, std::int64_t granule) {
  s.tokens = random.one_in(40) ? 0 : random.between(1, 6);
  s.q_heads = random.one_in(20) ? random.between(0, 19) : random.between(1, 4);
  s.kv_heads = random.one_in(40) ? 0 : random.between(1, 3);
  s.rotary_dim = std::max<std::int64_t>(granule, 2) * random.pick({1, 1, 2, 2, 3, 4, 4});
  if (random.one_in(100)) s.rotary_dim *= 9;
  const std::int64_t rest = random.one_in(2) ? 0 : random.between(0, 4);
  s.head_size = s.rotary_dim + rest * granule;
  s.rotary_offset = random.one_in(2) ? 0 : random.between(0, rest) * granule;
  s.value_width = random.one_in(2) ? s.head_size : random.between(0, 6) * granule;
}

void draw_rotation(Random& random, Scenario& s) {
  s.angles = random.pick({AngleKind::table, AngleKind::table, AngleKind::native_table,
                          AngleKind::half_table, AngleKind::by_token, AngleKind::computed});
  if (random.one_in(s.is_concat() ? 2 : 12)) s.angles = AngleKind::none;
  s.interleaved = random.one_in(2);
  s.inverse = random.one_in(6);
  if (s.angles == AngleKind::by_token) return;
  if (random.one_in(3)) s.positions = any_up_to(random, PositionKind::interleaved_axes);
  if (s.rotary_dim > 1024) s.positions = PositionKind::ids;
  if (s.angles == AngleKind::half_table) return;
  if (random.one_in(3)) s.adapters = any_up_to(random, AdapterKind::by_row_offset);
  if (s.angles == AngleKind::computed && s.adapters != AdapterKind::none) {
    s.adapters = AdapterKind::by_index;
  }
}

void draw_norms(Random& random, Scenario& s) {
  if (s.is_mla() || !s.has_q()) return;
  const bool is_needed = s.operation == Operation::norm;
  if (!is_needed && !random.one_in(3)) return;
  const auto draw = [&] { return static_cast<NormKind>(random.between(is_needed ? 1 : 0, 4)); };
  s.q_norm = draw();
  if (s.has_k) s.k_norm = draw();
  if (!random.one_in(2)) return;
  if (s.has_cache() && s.value_width > 0) s.v_norm = draw();
  s.norm_variant = {random.one_in(3), random.one_in(3), random.one_in(3), random.one_in(4),
                    random.one_in(3)};
  if (s.norm_variant.across_heads) s.norm_variant.subtract_mean = false;
}

void draw_position_scale(Random& random, Scenario& s) {
  const bool has_positions = s.angles != AngleKind::by_token &&
                             (s.adapters == AdapterKind::none || s.angles == AngleKind::computed);
  const bool rotates = s.operation == Operation::rope || s.operation == Operation::rope_and_cache;
  s.scales_by_position = rotates && has_positions && random.one_in(8);
  if (s.scales_by_position && !s.rotates()) s.positions = PositionKind::ids;
}

void draw_shift(Scenario& s) {
  s.angles = AngleKind::computed;
  s.positions = PositionKind::ids;
  if (s.adapters != AdapterKind::none) s.adapters = AdapterKind::by_index;
  if (s.defect > Defect::garbage_indices) s.defect = Defect::none;
}

GroupFormat any_format(Random& random) {
  GroupFormat format{.element = any_up_to(random, ElementFormat::e2m1),
                     .group_width = random.pick({0, 0, 2, 6, 8, 16, 16, 32, 64}),
                     .scale = any_up_to(random, ScaleFormat::e8m0),
                     .least_scale = random.pick({0.0F, 1e-6F, 0.125F}),
                     .power_of_two = random.one_in(3),
                     .by_reciprocal = random.one_in(2)};
  if (random.one_in(3)) format.element = ElementFormat::e2m1;
  format.ties_away = format.element >= ElementFormat::int8 && random.one_in(2);
  format.four_over_six = format.element == ElementFormat::e2m1 && format.group_width != 0 &&
                         format.group_width <= 32 && random.one_in(4);
  return format;
}

void draw_format(Random& random, Scenario& s) {
  GroupFormat format = any_format(random);
  format.swizzled = s.page_size % 4 == 0 && random.one_in(2);
  if (format.group_width % 4 == 0 && random.one_in(4))
    format.bfloat16_channels = format.group_width;
  const std::int64_t granule =
      format.group_width > 0 ? format.group_width : (format.element == ElementFormat::e2m1 ? 2 : 1);
  for (std::int64_t* width : {&s.head_size, &s.value_width}) {
    *width =
        std::max((*width + granule - 1) / granule * granule, granule + format.bfloat16_channels);
  }
  s.format = format;
  s.fp8_cache = s.half_cache = false;
}

void draw_storage(Random& random, Scenario& s) {
  s.slots = any_up_to(random, SlotKind::prefill);
  s.page_size = random.pick({1, 2, 3, 4, 8});
  s.has_padding = random.one_in(3);
  s.fp8 = random.pick({Kind::e4m3, Kind::e4m3, Kind::e5m2, Kind::e4m3fnuz, Kind::e5m2fnuz});
  s.fp8_cache = s.has_cache() && random.one_in(3);
  s.half_cache = s.kind == Kind::float32 && random.one_in(2);
  s.fp8_output = s.has_q() && random.one_in(5);
  s.scales = any_up_to(random, ScaleKind::per_head);
  if (s.operation == Operation::mla && s.fp8_cache && s.kind != Kind::float64 && random.one_in(3)) {
    s.scales = random.pick({ScaleKind::deepseek, ScaleKind::deepseek_power_of_two});
    s.value_width = 512;
    s.head_size = s.rotary_dim = 64;
    s.rotary_offset = 0;
  }
  if (s.has_cache() && !s.is_mla() && random.one_in(3)) draw_format(random, s);
  if (s.format || s.shifts()) return;
  const bool only_copies = !s.has_q() || (s.is_concat() && !s.rotates());
  if (only_copies && !s.fp8_cache && !s.fp8_output && !s.half_cache && random.one_in(3))
    s.kind = Kind::byte;
}

void draw_arrangement(Random& random, Scenario& s) {
  s.layout = random.one_in(2) ? random.pick({Layout::right, Layout::padded})
                              : any_up_to(random, Layout::mixed);
  s.odd_one_out = random.one_in(5) ? static_cast<int>(random.between(0, 24)) : -1;
  s.packed_qkv = random.one_in(3);
  s.key_order = any_up_to(random, Order::transposed);
  s.value_order = random.one_in(2) ? s.key_order : any_up_to(random, Order::transposed);
  s.sharing = any_up_to(random, Sharing::side_by_side);
  s.as_page_lists = random.one_in(2);
  s.has_managed_views = random.one_in(3);
}

void draw_steps(Random& random, Scenario& s, std::int64_t granule) {
  s.has_k = s.operation > Operation::norm || !random.one_in(4);
  s.in_place = !random.one_in(3);
  s.store_k = !s.has_cache() || !random.one_in(3);
  draw_shape(random, s, granule);
  draw_rotation(random, s);
  draw_norms(random, s);
  draw_position_scale(random, s);
}

/// 0 if no block divides the width.
std::int64_t any_block(Random& random, std::int64_t width) {
  const std::int64_t widest = std::gcd<std::int64_t>(width, 512);
  return width == 0 || widest == 1 ? 0
                                   : std::max<std::int64_t>(widest / random.pick({1, 1, 2, 8}), 2);
}

void draw_q_format(Random& random, Scenario& s) {
  GroupFormat format = any_format(random);
  if (format.group_width != 0) format.group_width = std::gcd(format.group_width, s.q_width());
  if (format.element == ElementFormat::e2m1 && (format.group_width | s.q_width()) % 2 != 0) {
    format.element = ElementFormat::int8;
    format.four_over_six = false;
  }
  s.q_format = format;
  s.fp8_output = false;
  s.has_factors = format.scale == ScaleFormat::float32 && !random.one_in(3);
}

/// What depends on the final widths and types.
void draw_outputs(Random& random, Scenario& s) {
  if (s.kind == Kind::byte || s.is_concat() || s.defect > Defect::garbage_indices) return;
  const bool rotates = s.has_q() && s.operation != Operation::norm;
  if (s.operation != Operation::norm && random.one_in(4))
    s.hadamard = any_block(random, s.head_size);
  if (s.has_cache() && random.one_in(5)) s.value_hadamard = any_block(random, s.value_width);
  s.has_v_out = rotates && s.has_k && s.value_width > 0 && random.one_in(5);
  if ((s.has_v_out || s.is_mla()) && s.value_width > 0 && random.one_in(4))
    s.v_norm = NormKind::native_weight;
  if (rotates && s.has_k && !s.is_mla() && random.one_in(8)) {
    s.unrotated_q = random.pick({24, 99, 768, 1024, 1536, 2048});
    s.q_heads = random.pick({1, 1, 2});
  }
  if (s.has_q() && !s.is_mla() && random.one_in(6)) draw_q_format(random, s);
  NormVariant& variant = s.norm_variant;
  variant.has_sums = variant.across_heads && !variant.after_rotation && random.one_in(2);
}

enum class Storage { native, half, fp8, groups };

/// `s` has its operation, type, layout, order and seed.
Scenario crossed(Scenario s, Storage storage) {
  Random random(s.seed);
  draw_steps(random, s, 64);
  s.tokens = random.between(3, 5);
  s.kv_heads = std::max<std::int64_t>(s.kv_heads, 1);
  s.page_size = random.pick({2, 4});
  s.half_cache = storage == Storage::half;
  s.fp8_cache = storage == Storage::fp8;
  if (storage == Storage::groups) draw_format(random, s);
  if (s.format && s.key_order != Order::hnd) {
    s.format->swizzled = false;
    s.format->bfloat16_channels = 0;
  }
  if (s.shifts()) draw_shift(s);
  draw_outputs(random, s);
  return s;
}

}  // namespace

Scenario random_scenario(std::uint64_t seed) {
  Random random(seed);
  Scenario s{.seed = seed};
  s.operation = random.one_in(4) ? Operation::rope_and_cache : any_up_to(random, Operation::mla);
  s.kind =
      random.pick({Kind::bfloat16, Kind::bfloat16, Kind::float16, Kind::float32, Kind::float64});
  // Multiples of 16 reach the wide paths; the other granules reach the narrow ones.
  draw_steps(random, s, random.pick<std::int64_t>({1, 2, 4, 8, 16, 16, 16, 32}));
  draw_storage(random, s);
  draw_arrangement(random, s);
  if (random.one_in(4)) s.defect = any_up_to(random, Defect::no_memory);
  s.fills_with_nan = random.one_in(2);
  if (s.shifts()) draw_shift(s);
  draw_outputs(random, s);
  return s;
}

std::vector<Scenario> crossed_scenarios() {
  std::vector<Scenario> all;
  const auto add_caches = [&](Scenario s) {
    for (const Storage storage : {Storage::native, Storage::half, Storage::fp8, Storage::groups}) {
      for (const Order order : {Order::nhd, Order::hnd, Order::x_packed, Order::transposed}) {
        const bool has_pages = s.has_cache() && !s.is_mla();
        if ((!has_pages && (order != Order::nhd || storage == Storage::groups)) ||
            (!s.has_cache() && storage != Storage::native) ||
            (storage == Storage::half && s.kind != Kind::float32))
          continue;
        s.key_order = s.value_order = order;
        s.seed = all.size();
        all.push_back(crossed(s, storage));
      }
    }
  };
  for (int operation = 0; operation <= static_cast<int>(Operation::mla); ++operation) {
    for (const Kind kind : {Kind::float16, Kind::bfloat16, Kind::float32, Kind::float64}) {
      for (const Layout layout : {Layout::right, Layout::left, Layout::mixed})
        add_caches(
            {.operation = static_cast<Operation>(operation), .kind = kind, .layout = layout});
    }
  }
  return all;
}

Scenario rearranged(Scenario scenario) {
  Random random(~scenario.seed);
  draw_arrangement(random, scenario);
  scenario.as_separate_calls = !scenario.as_separate_calls;
  return scenario;
}

std::ostream& operator<<(std::ostream& out, const Scenario& s) {
#define SHOW(member) " " #member "=" << static_cast<std::int64_t>(s.member)
  if (s.format) {
    out << "grouped:" << SHOW(format->element) << SHOW(format->group_width) << SHOW(format->scale)
        << SHOW(format->swizzled) << SHOW(format->bfloat16_channels) << " ";
  }
  if (s.q_format) {
    out << SHOW(q_format->element) << SHOW(q_format->group_width) << SHOW(q_format->scale)
        << SHOW(has_factors) << " ";
  }
  return out << name_of(s.kind) << SHOW(operation) << SHOW(tokens) << SHOW(q_heads)
             << SHOW(kv_heads) << SHOW(head_size) << SHOW(value_width) << SHOW(has_k)
             << SHOW(in_place) << SHOW(store_k) << SHOW(angles) << SHOW(rotary_dim)
             << SHOW(rotary_offset) << SHOW(interleaved) << SHOW(inverse) << SHOW(positions)
             << SHOW(adapters) << SHOW(q_norm) << SHOW(k_norm) << SHOW(v_norm)
             << SHOW(norm_variant.subtract_mean) << SHOW(norm_variant.has_bias)
             << SHOW(norm_variant.for_each_head) << SHOW(norm_variant.across_heads)
             << SHOW(norm_variant.after_rotation) << SHOW(norm_variant.has_sums)
             << SHOW(unrotated_q) << SHOW(hadamard) << SHOW(value_hadamard) << SHOW(has_v_out)
             << SHOW(scales_by_position) << SHOW(slots) << SHOW(page_size) << SHOW(has_padding)
             << SHOW(fp8) << SHOW(fp8_cache) << SHOW(half_cache) << SHOW(fp8_output) << SHOW(scales)
             << SHOW(defect) << SHOW(seed) << SHOW(layout) << SHOW(odd_one_out) << SHOW(packed_qkv)
             << SHOW(key_order) << SHOW(value_order) << SHOW(sharing) << SHOW(as_page_lists)
             << SHOW(as_separate_calls) << SHOW(has_managed_views) << SHOW(fills_with_nan);
#undef SHOW
}

}  // namespace ropewalk::test
