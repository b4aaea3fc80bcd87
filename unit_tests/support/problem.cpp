#include "support/problem.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <string_view>

#include "support/groups.hpp"

namespace ropewalk::test {
namespace {

Shape shape_of_pages(Order order, Shape nhd, Kind kind) {
  const auto [pages, page_size, heads, width] = std::array{nhd[0], nhd[1], nhd[2], nhd[3]};
  const std::int64_t x = std::gcd<std::int64_t>(16 / size_of(kind), width);
  switch (order) {
    case Order::hnd: return {pages, heads, page_size, width};
    case Order::x_packed: return {pages, heads, width / x, page_size, x};
    case Order::transposed: return {pages, heads, width, page_size};
    default: return nhd;
  }
}

/// The same elements as [pages, page_size, heads, ...].
Tensor in_logical_order(Tensor pages, Order order) {
  const std::ptrdiff_t from = order == Order::nhd ? 1 : (order == Order::hnd ? 2 : 3);
  for (Shape* axes : {&pages.shape, &pages.strides}) {
    std::rotate(axes->begin() + 1, axes->begin() + from, axes->begin() + from + 1);
  }
  return pages;
}

Scaled in_logical_order(Scaled pages, Order order) {
  pages.tensor = in_logical_order(pages.tensor, order);
  if (pages.group_scales && order != Order::nhd) {
    pages.group_scales = in_logical_order(pages.group_scales, Order::hnd);
  }
  return pages;
}

}  // namespace

Scaled Problem::logical_keys() const { return in_logical_order(keys, scenario.key_order); }

Scaled Problem::logical_values() const { return in_logical_order(values, scenario.value_order); }

Problem::Problem(const Scenario& chosen)
    : scenario(chosen), tokens(static_cast<std::size_t>(chosen.tokens)) {
  if (scenario.shifts()) {
    // A shift has no activations, and works in the cache's type or in float32.
    scenario.kind = scenario.format || scenario.fp8_cache ? Kind::float32 : scenario.cache_kind();
  }
  add_operands();
  if (scenario.rotates() || scenario.scales_by_position) add_positions();
  if (scenario.rotates()) add_angles();
  if (scenario.has_cache()) {
    scenario.slots == SlotKind::mapping ? add_slot_mapping() : add_block_table();
    add_cache();
  }
  add_defect();
}

void Problem::fill(const Tensor& tensor, const char* name, double low, double high) const {
  Random random(scenario.seed ^ std::hash<std::string_view>{}(name));
  std::vector<double> drawn(tensor.places().size());
  for (double& value : drawn) value = random.real(low, high) * (tensor.kind == Kind::byte ? 60 : 1);
  tensor.assign(drawn);
}

Tensor Problem::random_tensor(const char* name, Kind kind, const Shape& shape, double low,
                              double high) {
  Tensor tensor = arena.add(name, kind, shape);
  fill(tensor, name, low, high);
  return tensor;
}

Scaled Problem::with_scale(const Tensor& tensor, const char* name, std::int64_t heads) {
  if (!is_fp8(tensor.kind) || scenario.scales == ScaleKind::none) return {tensor, {}};
  // The smaller scales make e4m3 saturate.
  const Shape shape{scenario.scales == ScaleKind::per_head ? heads : 1};
  return {tensor, random_tensor(name, Kind::float32, shape, 0.001, 0.03),
          scenario.scales == ScaleKind::number};
}

void Problem::add_operands() {
  const Scenario& s = scenario;
  const std::int64_t q_heads = s.operation == Operation::concat_k ? 1 : s.q_heads;
  const std::int64_t kv_heads = s.is_mla() ? 1 : s.kv_heads;
  const Shape q_shape{s.tokens, q_heads, s.q_width()};
  const Shape k_shape{s.tokens, kv_heads, s.head_size};
  if (s.packed_qkv && s.unrotated_q == 0) {
    const Tensor qkv = arena.add(
        "qkv", s.kind, {s.tokens, q_heads + 2 * kv_heads, std::max(s.head_size, s.value_width)});
    q = qkv.slice(1, 0, q_heads).slice(2, 0, s.head_size);
    k = qkv.slice(1, q_heads, kv_heads).slice(2, 0, s.head_size);
    v = qkv.slice(1, q_heads + kv_heads, kv_heads).slice(2, 0, s.value_width);
  } else {
    q = arena.add("q", s.kind, q_shape);
    k = arena.add("k", s.kind, k_shape);
    v = arena.add("v", s.kind, {s.tokens, kv_heads, s.value_width});
  }
  fill(q, "q", -2, 2);
  fill(k, "k", -2, 2);
  fill(v, "v", -2, 2);

  Shape out_shape = q_shape;
  if (s.is_mla()) {
    nope = random_tensor("nope", s.kind, {s.tokens, s.q_heads, s.value_width}, -2, 2);
    out_shape = {s.tokens, s.q_heads, s.value_width + s.head_size};
  }
  const bool q_stays = s.in_place && !s.fp8_output && !s.is_mla();
  q_out = with_scale(q_stays ? q : arena.add("q_out", s.fp8_output ? s.fp8 : s.kind, out_shape),
                     "q_scale", s.q_heads);
  if (s.q_format) add_quantised_q();
  if (s.has_v_out) v_out = arena.add("v_out", s.kind, v.shape);
  k_out = s.in_place || !s.store_k ? k : arena.add("k_out", s.kind, k_shape);

  q_norm = add_norm("q", s.q_norm, s.norm_variant, q_heads, s.q_width());
  k_norm = add_norm("k", s.k_norm, s.norm_variant, kv_heads, s.head_size);
  v_norm = add_norm("v", s.v_norm, {}, kv_heads, s.value_width);
  if (!s.as_separate_calls) return;
  q_scratch = arena.add_dense("q_scratch", s.kind, q_shape);
  k_scratch = arena.add_dense("k_scratch", s.kind, k_shape);
  v_scratch = arena.add_dense("v_scratch", s.kind, v.shape);
  nope_scratch = arena.add_dense("nope_scratch", s.kind, nope ? nope.shape : Shape{0});
  for (const Tensor& scratch : {q_scratch, k_scratch, v_scratch, nope_scratch})
    scratch.allow_changes();
}

void Problem::add_quantised_q() {
  const Scenario& s = scenario;
  const GroupFormat& format = *s.q_format;
  const auto shape_of = [&](std::int64_t last) { return Shape{s.tokens, s.q_heads, last}; };
  const Tensor scales = arena.add("q_scales", kind_of_scales(format),
                                  shape_of(s.q_width() / group_width_of(format, s.q_width())));
  q_out = with_scale(scales, "q_global", s.q_heads);
  q_out.group_scales = scales;
  q_out.tensor = arena.add("q_elements", Kind::byte, shape_of(bytes_of_head(format, s.q_width())));
  if (!s.has_factors) return;
  // Powers of two, so that the scale which was chosen can be had back.
  factors = arena.add("factors", s.seed % 2 == 0 ? s.kind : Kind::float32, {s.tokens, s.q_heads});
  Random random(s.seed);
  std::vector<double> drawn(factors.places().size());
  for (double& factor : drawn) factor = random.pick({-2.0, 0.5, 1.0, 4.0, 8.0});
  factors.assign(drawn);
}

NormTensors Problem::add_norm(const std::string& name, NormKind kind, const NormVariant& variant,
                              std::int64_t heads, std::int64_t width) {
  if (kind == NormKind::none) return {};
  Shape shape{variant.across_heads ? heads * width : width};
  if (variant.for_each_head) shape = {heads, width};
  const auto add = [&](const char* what) {
    return random_tensor((name + what).c_str(),
                         kind == NormKind::float_weight ? Kind::float32 : scenario.kind, shape,
                         -0.5, 1.5);
  };
  NormTensors norm{kind == NormKind::unweighted ? Tensor{} : add("_weight"),
                   variant.has_bias ? add("_bias") : Tensor{}};
  if (!variant.has_sums || heads == 0) return norm;
  const Kind real = scenario.kind == Kind::float64 ? Kind::float64 : Kind::float32;
  norm.total_width = kRanks * heads * width;
  const auto channels = static_cast<double>(norm.total_width);
  norm.sums =
      random_tensor((name + "_sums").c_str(), real, {scenario.tokens}, channels, 2 * channels);
  norm.own_sums = arena.add(name + "_own_sums", real, {scenario.tokens});
  return norm;
}

void Problem::fill_groups(const Scaled& pages, const char* name) const {
  // These bytes are finite and small in every format, with either sign.
  Random random(scenario.seed ^ std::hash<std::string_view>{}(name));
  const GroupFormat& format = *scenario.format;
  const bool is_any_byte = format.element >= ElementFormat::int8 && format.bfloat16_channels == 0;
  std::vector<double> bytes(pages.tensor.places().size());
  for (double& byte : bytes) {
    byte = static_cast<double>(is_any_byte ? random.between(0, 255)
                                           : random.between(0x28, 0x40) + random.pick({0, 0x80}));
  }
  pages.tensor.assign(bytes);
  const bool are_exponents = format.scale == ScaleFormat::e8m0;
  fill(pages.group_scales, name, are_exponents ? 2 : 0.1, 2.15);
}

void Problem::add_grouped_cache() {
  Scenario& s = scenario;
  const GroupFormat& format = *s.format;
  const Kind scale_kind = kind_of_scales(format);
  const auto groups_of = [&](std::int64_t width) { return width / group_width_of(format, width); };
  const auto shape_of = [&](Order order, std::int64_t last) {
    return shape_of_pages(order, {pages_, s.page_size, s.kv_heads, last}, Kind::byte);
  };
  const auto add = [&](const std::string& name, Order& order, std::int64_t width) {
    if ((format.swizzled && groups_of(width) % 4 != 0) || format.bfloat16_channels > 0)
      order = Order::hnd;
    const std::int64_t bytes = bytes_of_head(format, width);
    Scaled pages;
    if (s.sharing == Sharing::side_by_side && !format.swizzled && bytes % 4 == 0 &&
        order <= Order::hnd) {
      const std::int64_t of_scales = groups_of(width) * size_of(scale_kind);
      const Tensor records =
          arena.add_dense(name, Kind::byte, shape_of(order, bytes + (of_scales + 3) / 4 * 4));
      pages.tensor = records.slice(3, 0, bytes);
      pages.group_scales = records.slice(3, bytes, of_scales).as(scale_kind);
    } else {
      const auto add_elements = format.bfloat16_channels > 0 ? &Arena::add_dense : &Arena::add;
      pages.tensor = (arena.*add_elements)(name, Kind::byte, shape_of(order, bytes));
      pages.group_scales = (arena.*(format.swizzled ? &Arena::add_dense : &Arena::add))(
          name + "_scales", scale_kind, shape_of(std::min(order, Order::hnd), groups_of(width)));
    }
    const Scaled global = with_scale(pages.group_scales, (name + "_global").c_str(), s.kv_heads);
    pages.scale = global.scale;
    pages.is_number = global.is_number;
    return pages;
  };
  keys = add("keys", s.key_order, s.head_size);
  values = add("values", s.value_order, s.value_width);
  if (!s.reads_cache()) return;
  fill_groups(logical_keys(), "keys");
  fill_groups(logical_values(), "values");
}

void Problem::add_cache() {
  Scenario& s = scenario;
  if (s.format) return add_grouped_cache();
  const Kind kind = s.cache_kind();
  if (s.is_deepseek()) {
    values.tensor = arena.add_dense("cache", Kind::byte, {pages_, s.page_size, 656});
    return;
  }
  if (s.is_mla()) {
    values =
        with_scale(arena.add("cache", kind, {pages_, s.page_size, s.value_width + s.head_size}),
                   "cache_scale", 1);
    return;
  }
  Shape shape = shape_of_pages(s.key_order, {pages_, s.page_size, s.kv_heads, s.head_size}, kind);
  if (s.sharing == Sharing::side_by_side) {
    s.key_order = s.value_order = Order::nhd;
    const Tensor both =
        arena.add("cache", kind, {pages_, s.page_size, s.kv_heads, s.head_size + s.value_width});
    keys.tensor = both.slice(3, 0, s.head_size);
    values.tensor = both.slice(3, s.head_size, s.value_width);
  } else if (s.sharing != Sharing::none && s.head_size == s.value_width) {
    s.value_order = s.key_order;
    const int axis = s.sharing == Sharing::per_page ? 1 : 0;
    shape.insert(shape.begin() + axis, 2);
    const Tensor both = arena.add("cache", kind, shape);
    keys.tensor = both.at(axis, 0);
    values.tensor = both.at(axis, 1);
  } else {
    keys.tensor = arena.add("keys", kind, shape);
    values.tensor = arena.add(
        "values", kind,
        shape_of_pages(s.value_order, {pages_, s.page_size, s.kv_heads, s.value_width}, kind));
  }
  keys = with_scale(keys.tensor, "key_scale", s.kv_heads);
  values = with_scale(values.tensor, "value_scale", s.kv_heads);
  if (!s.reads_cache()) return;
  fill(logical_keys().tensor, "keys", -2, 2);
  fill(logical_values().tensor, "values", -2, 2);
}

void Problem::add_defect() {
  const Scenario& s = scenario;
  const bool uses_k =
      s.has_k && s.operation != Operation::concat_k && s.operation != Operation::concat_q;
  Tensor& victim = uses_k ? k : q;
  if (s.defect < Defect::wrong_tokens || victim.places().empty()) return;
  const bool has_peer = s.has_cache() || s.is_mla() || s.has_k;
  if (s.defect == Defect::wrong_tokens && has_peer) {
    victim = victim.slice(0, 0, s.tokens - 1);
    must_be_refused = true;
  } else if (s.defect == Defect::overlap && uses_k && s.has_q() && s.store_k && !s.is_mla() &&
             s.q_heads >= s.kv_heads) {
    k_out = q.slice(1, s.q_heads - s.kv_heads, s.kv_heads);
    must_be_refused = true;
  } else if (s.defect == Defect::no_memory) {
    victim.buffer = std::make_shared<Buffer>();
    must_be_refused = true;
  }
}

}  // namespace ropewalk::test
