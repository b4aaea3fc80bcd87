#include "case.hpp"

#include <algorithm>
#include <array>

namespace ropewalk::perf {
namespace {

/// The bytes of one token, by what happens to them.
struct Traffic {
  std::int64_t in_place = 0;
  std::int64_t one_way = 0;
};

Traffic traffic_of(const Case& c) {
  const std::int64_t size = c.element_size();
  const std::int64_t whole = (c.head_size + c.rotary_dim) * size;
  if (c.job == Job::concat)
    return {0, c.q_heads * (whole + c.head_size * size) + c.rotary_dim * size};
  if (c.job == Job::latent)
    return {c.rotary_dim * size, 2 * (c.q_heads + 1) * whole - c.rotary_dim * size};

  const std::int64_t changed = c.angles == Source::none ? 0 : (c.norm ? c.head_size : c.rotary_dim);
  const std::int64_t k_changed = c.store_k ? c.kv_heads * changed * size : 0;
  Traffic traffic{c.q_heads * changed * size + k_changed, 0};
  if (c.cache != CacheOrder::none) {
    traffic.one_way = 2 * c.kv_heads * c.head_size * (size + (c.fp8 ? 1 : size)) - k_changed;
  }
  return traffic;
}

}  // namespace

std::string Case::name() const {
  const auto number = [](const char* label, std::int64_t value) {
    return label + std::to_string(value);
  };
  std::string name = workload + (variant.empty() ? "" : "/" + variant);
  if (decodes) name += number("/len", seq_len);
  if (!decodes && batch > 1) name += number("/", batch) + number("x", seq_len);
  name += number("/T", tokens()) + number("/H", q_heads) + number("/D", head_size) +
          number("/R", rotary_dim);
  return name + (interleaved ? "i/" : "/") + name_of(dtype);
}

std::int64_t Case::bytes_moved() const {
  const Traffic traffic = traffic_of(*this);
  return tokens() * (2 * traffic.in_place + traffic.one_way);
}

std::int64_t Case::bytes_touched() const {
  const Traffic traffic = traffic_of(*this);
  return tokens() * (traffic.in_place + traffic.one_way);
}

std::int64_t Case::pages_per_sequence() const {
  return std::max<std::int64_t>((seq_len + page_size - 1) / page_size, 8);
}

std::int64_t Case::pages(std::int64_t sets) const {
  if (cache == CacheOrder::none) return 0;
  // At decode a token writes to one page of its sequence, so sets can share the others.
  return decodes ? batch * std::max(sets, pages_per_sequence())
                 : (sets * tokens() + page_size - 1) / page_size;
}

std::int64_t Case::bytes_allocated(std::int64_t sets) const {
  const std::int64_t rows = sets * tokens();
  const std::int64_t slots = pages(sets) * page_size;
  const std::int64_t whole = head_size + rotary_dim;
  if (job == Job::concat)
    return rows * (q_heads * (2 * head_size + whole) + whole) * element_size();
  if (job == Job::latent) return (rows * (2 * q_heads + 1) + slots) * whole * element_size();
  return (rows * (q_heads + 2 * kv_heads) + slots * 2 * kv_heads) * head_size * element_size();
}

const char* name_of(Arm arm) {
  constexpr std::array names{"ropewalk", "computed",     "mrope",       "mrope-computed",
                             "separate", "batched",      "non-batched", "single-table",
                             "rotating", "plain-kokkos", "kokkos-blas", "empty-launch",
                             "touch"};
  return names.at(static_cast<std::size_t>(arm));
}

const char* name_of(Dtype dtype) {
  return std::array{"fp32", "fp16", "bf16"}.at(static_cast<std::size_t>(dtype));
}

}  // namespace ropewalk::perf
