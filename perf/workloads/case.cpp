#include "workloads/case.hpp"

#include <algorithm>

#include "workloads/names.hpp"

namespace ropewalk::perf {
namespace {

/// The ceiling's kernels read rows of adjacent channels, from one View of flat tokens.
bool can_have_ceiling(const Case& c) {
  return c.layout != Layout::left && !c.reads_cache() && !c.has_format() && !c.batched &&
         !(c.is_backward() && c.norm) && c.q_format == Format::none &&
         c.operation != Operation::sum_squares;
}

}  // namespace

std::string Case::name() const {
  const auto number = [](std::string label, std::int64_t value) {
    return label.append(std::to_string(value));
  };
  std::string name = workload + (variant.empty() ? "" : "/" + variant);
  if (slots == SlotKind::lockstep_decode) {
    name += number("/len", seq_len);
  } else if (batch > 1) {
    name += number("/", batch) + number("x", seq_len);
  }
  name += number("/T", tokens()) + number("/H", q_heads) + number("/D", head_size) +
          number("/R", rotary_dim);
  return name + (interleaved ? "i/" : "/") + name_of(dtype);
}

std::int64_t Case::tokens() const {
  if (slots == SlotKind::lockstep_decode) return batch;
  const std::int64_t unit = operation == Operation::copy_pages ? page_size : 1;
  return (batch * seq_len + unit - 1) / unit * unit;
}

bool Case::has_variant(NormVariant wanted) const {
  return std::find(norm_variants.begin(), norm_variants.end(), wanted) != norm_variants.end();
}

bool Case::has_block_table() const {
  return !is_one_of(slots, SlotKind::scattered, SlotKind::in_order);
}

bool Case::reads_cache() const {
  return is_one_of(operation, Operation::gather_kv_cache, Operation::shift_keys,
                   Operation::copy_pages);
}

bool Case::has_concat() const {
  return is_one_of(operation, Operation::concat_mla_k, Operation::concat_mla_q,
                   Operation::rope_and_cache_mla);
}

bool Case::is_mla() const {
  return has_concat() || is_one_of(cache, CacheKind::mla, CacheKind::deepseek_fp8);
}

bool Case::is_held_apart() const {
  const bool only_rotates =
      operation == Operation::shift_keys
          ? !has_format() && hadamard == 0
          : is_one_of(operation, Operation::apply_rope, Operation::apply_rope_backward) &&
                in_place && !norm && !position_scale && hadamard == 0 && q_format == Format::none &&
                !v_out && layout != Layout::left;
  const bool only_rotates_a_part = only_rotates && (rotary_dim < head_size || is_mla());
  const bool scatters_small_pieces =
      is_one_of(cache, CacheKind::x_packed, CacheKind::x_packed_transposed) &&
      !is_one_of(slots, SlotKind::in_order, SlotKind::prefill);
  return only_rotates_a_part || scatters_small_pieces;
}

std::vector<Method> Case::yardsticks() const {
  if (!has_yardstick()) return {};
  if (!can_have_ceiling(*this)) return {Method::plain_copy};
  if (yardstick == Yardstick::ceiling) return {Method::ceiling};
  if (is_held_apart()) return {Method::plain_copy, Method::ceiling};
  return {Method::plain_copy};
}

}  // namespace ropewalk::perf
