#include "workloads/case.hpp"

#include "workloads/names.hpp"

namespace ropewalk::perf {
namespace {

/// The ceiling's kernels read rows of adjacent channels, from a View.
bool can_have_ceiling(const Case& c) {
  return c.layout != Layout::left && !c.reads_cache() && !c.has_format();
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
  const bool only_rotates_a_part =
      operation == Operation::apply_rope && in_place && !norm && rotary_dim < head_size;
  const bool scatters_small_pieces =
      is_one_of(cache, CacheKind::x_packed, CacheKind::x_packed_transposed) &&
      !is_one_of(slots, SlotKind::in_order, SlotKind::prefill);
  return can_have_ceiling(*this) && (only_rotates_a_part || scatters_small_pieces);
}

std::vector<Method> Case::yardsticks() const {
  if (!has_yardstick()) return {};
  if (yardstick == Yardstick::ceiling && can_have_ceiling(*this)) return {Method::ceiling};
  if (is_held_apart()) return {Method::plain_copy, Method::ceiling};
  return {Method::plain_copy};
}

}  // namespace ropewalk::perf
