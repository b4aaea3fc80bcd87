#include "workloads/operands.hpp"

#include <algorithm>
#include <array>

#include "workloads/token_indices.hpp"

namespace ropewalk::perf {
namespace {

/// The bytes of one token.
struct Traffic {
  std::int64_t rewritten = 0;  ///< Written where they were read.
  std::int64_t others = 0;
};

std::int64_t cached_bytes(const Case& c, const Operand& x) {
  if (!x.is_cached && !x.is_gathered) return 0;
  if (c.has_format()) {
    const GroupFormat format = group_format_of(c.format, x.role);
    return x.heads * (element_bytes(format, x.width) + scale_bytes(format, x.width));
  }
  if (c.cache == CacheKind::deepseek_fp8 && x.role == Role::v) return deepseek::kRopeStart;
  return x.heads * x.width * size_of(cached_dtype(c, x.role));
}

/// Of a result that has memory of its own.
std::int64_t result_bytes(const Case& c, const Operand& x) {
  if (x.target == Target::own_tensor) return x.heads * x.width * size_of(c.dtype);
  if (x.target == Target::quantised) {
    const GroupFormat format = group_format_of(c.q_format, x.role);
    return x.heads * (element_bytes(format, x.width) + scale_bytes(format, x.width) +
                      (c.q_factors ? size_of(c.dtype) : 0));
  }
  if (x.target == Target::other_page) return cached_bytes(c, x);
  if (x.target == Target::concat)
    return c.q_heads * x.width * (c.fp8_result ? 1 : size_of(c.dtype));
  return 0;
}

/// Of the forward pass's input, which a norm's backward pass reads beside the gradient.
std::int64_t saved_bytes(const Case& c, const Operand& x) {
  return c.is_backward() && x.is_normalised ? x.heads * x.width * size_of(c.dtype) : 0;
}

/// A format chooses its scales anew, and a transform mixes the channels, so they rewrite whole
/// heads.
std::int64_t shifted_bytes(const Case& c, const Operand& keys) {
  return c.has_format() || c.hadamard != 0 ? cached_bytes(c, keys)
                                           : cached_bytes(c, keys) / keys.width * c.rotary_dim;
}

std::int64_t angle_bytes(const Case& c) {
  return c.angles == AngleKind::per_token ? c.rotary_dim * size_of(c.angle_dtype()) : 0;
}

Traffic traffic_of(const Case& c) {
  Traffic traffic;
  for (const Operand& x : operands_of(c)) {
    if (c.operation == Operation::shift_keys) return {shifted_bytes(c, x), shifted_bytes(c, x)};
    const std::int64_t per_channel = x.heads * size_of(c.dtype);
    if (x.target == Target::in_place)
      traffic.rewritten += per_channel * (changes_whole_heads(x) ? x.width : c.rotary_dim);
    if (!x.is_gathered)
      traffic.others += per_channel * (needs_only_rotated(x) ? c.rotary_dim : x.width);
    traffic.others += result_bytes(c, x) + cached_bytes(c, x) + saved_bytes(c, x);
  }
  return traffic;
}

/// The channels of a token that a packed buffer has and the call does not use.
std::int64_t unused_channels(const Case& c) {
  if (c.layout != Layout::packed) return 0;
  if (c.operation == Operation::concat_mla_k) return (c.q_heads + 1) * c.head_size;
  if (c.is_mla() || c.operation == Operation::rope_and_cache || c.v_out) return 0;
  return c.has_cache() ? c.q_heads * c.head_size : c.kv_heads * c.value_size;
}

}  // namespace

std::vector<Operand> operands_of(const Case& shape) {
  const Target changed = shape.in_place ? Target::in_place : Target::own_tensor;
  const std::int64_t qk_width = shape.is_mla() ? shape.rotary_dim : shape.head_size;
  const std::int64_t kv_heads = shape.is_mla() ? 1 : shape.kv_heads;
  const Operand nope{Role::nope, shape.q_heads, shape.head_size, Target::concat};
  Operand q{Role::q,    shape.q_heads,  qk_width, shape.has_concat() ? Target::concat : changed,
            shape.norm, shape.rotates()};
  Operand k{Role::k,    kv_heads,       qk_width, shape.store_k ? changed : Target::none,
            shape.norm, shape.rotates()};
  Operand v{Role::v, kv_heads, shape.is_mla() ? shape.head_size : shape.value_size};
  v.is_normalised = shape.v_norm;
  q.is_scaled = shape.position_scale;
  q.hadamard = k.hadamard = shape.hadamard;
  v.hadamard = shape.value_hadamard;
  if (shape.unrotated_q != 0) {
    q.width = shape.unrotated_q;
    q.is_rotated = false;
    q.hadamard = 0;
    k.is_normalised = shape.norm && !shape.is_mla();
  }
  if (shape.q_format != Format::none) q.target = Target::quantised;
  if (shape.v_out) v.target = Target::own_tensor;
  k.is_gathered = v.is_gathered = shape.reads_cache();
  k.is_cached = v.is_cached = shape.has_cache() && !k.is_gathered;
  const auto and_v = [&](std::vector<Operand> others) {
    if (shape.has_values() || shape.v_out) others.push_back(v);
    return others;
  };

  switch (shape.operation) {
    case Operation::apply_rope:
    case Operation::apply_rope_backward:
    case Operation::apply_rms_norm: return kv_heads == 0 ? std::vector{q} : and_v({q, k});
    case Operation::apply_hadamard: return {q};
    case Operation::sum_squares:
      q.target = k.target = Target::none;
      return kv_heads == 0 ? std::vector{q} : std::vector{q, k};
    case Operation::write_kv_cache: k.target = Target::none; return and_v({k});
    case Operation::shift_keys: return {k};
    case Operation::copy_pages: k.target = v.target = Target::other_page; return and_v({k});
    case Operation::gather_kv_cache: k.target = v.target = Target::own_tensor; return and_v({k});
    case Operation::rope_and_cache: return and_v({q, k});
    case Operation::concat_mla_k: q.heads = 1; return {nope, q};
    case Operation::concat_mla_q: return {nope, q};
    case Operation::rope_and_cache_mla: return {nope, q, v, k};
  }
  return {};
}

bool changes_whole_heads(const Operand& operand) {
  return operand.is_normalised || operand.is_scaled || operand.hadamard != 0 || !operand.is_rotated;
}

bool needs_only_rotated(const Operand& operand) {
  return operand.target == Target::in_place && !changes_whole_heads(operand) && !operand.is_cached;
}

Dtype cached_dtype(const Case& shape, Role role) {
  if (shape.cache == CacheKind::deepseek_fp8) return role == Role::v ? Dtype::e4m3 : shape.dtype;
  if (shape.cache_dtype == CacheDtype::native) return shape.dtype;
  return shape.cache_dtype == CacheDtype::e4m3 ? Dtype::e4m3 : Dtype::e5m2;
}

EntryFormat entry_format_of(Format format) {
  constexpr std::array in_order{formats::deepseek_v32_no_rope, formats::deepseek_v4,
                                formats::deepseek_v41_fp8,     formats::deepseek_v41_fp4,
                                formats::deepseek_indexer,     formats::deepseek_indexer_fp4};
  const int place = static_cast<int>(format) - static_cast<int>(Format::deepseek_v32_no_rope);
  return place < 0 ? EntryFormat{} : in_order.at(place);
}

GroupFormat group_format_of(Format format, Role role) {
  constexpr std::array in_order{GroupFormat{},
                                formats::vllm_fp8,
                                formats::vllm_int8,
                                formats::flashinfer_e4m3,
                                formats::flashinfer_e5m2,
                                formats::nvfp4,
                                formats::nvfp4_swizzled,
                                formats::mxfp4,
                                formats::mxfp8};
  // TensorRT-LLM swizzles only the scales of the values.
  if (format == Format::nvfp4_swizzled && role == Role::k) return formats::nvfp4;
  const auto place = static_cast<std::size_t>(format);
  return place < in_order.size() ? in_order[place] : entry_format_of(format).groups;
}

std::int64_t width_unit_of(Format format) {
  // A float32 scale follows the head in its record.
  return std::max<std::int64_t>(group_format_of(format, Role::k).group_width, 4);
}

std::int64_t element_bytes(const GroupFormat& format, std::int64_t width) {
  const std::int64_t quantised = width - format.bfloat16_channels;
  return quantised / (format.element == ElementFormat::e2m1 ? 2 : 1) + 2 * format.bfloat16_channels;
}

std::int64_t scale_bytes(const GroupFormat& format, std::int64_t width) {
  return (format.group_width == 0 ? 1 : width / format.group_width) *
         (format.scale == ScaleFormat::float32 ? 4 : 1);
}

std::int64_t bytes_moved(const Case& shape) {
  const Traffic traffic = traffic_of(shape);
  return shape.tokens() * (traffic.rewritten + traffic.others + angle_bytes(shape));
}

std::int64_t bytes_in_use(const Case& shape) { return shape.tokens() * traffic_of(shape).others; }

double bytes_allocated(const Case& shape, std::int64_t sets) {
  std::int64_t per_token = unused_channels(shape) * size_of(shape.dtype) + angle_bytes(shape);
  std::int64_t per_slot = 0;
  for (const Operand& x : operands_of(shape)) {
    per_token += result_bytes(shape, x) + saved_bytes(shape, x) +
                 (x.is_gathered ? 0 : x.heads * x.width * size_of(shape.dtype));
    per_slot += cached_bytes(shape, x);
  }
  return static_cast<double>(sets * (shape.tokens() + shape.batch * shape.batch_gap)) *
             static_cast<double>(per_token) +
         static_cast<double>(page_count(shape, sets)) *
             static_cast<double>(shape.page_size * per_slot);
}

}  // namespace ropewalk::perf
