#include "workloads/rules.hpp"

#include <numeric>

#include "workloads/names.hpp"

namespace ropewalk::perf {
namespace {

constexpr std::int64_t kMaxTokens = std::int64_t{1} << 26;

/// Keeps the first requirement that is not met.
struct Verdict {
  std::string problem;

  void require(bool is_met, const std::string& otherwise) {
    if (!is_met && problem.empty()) problem = otherwise;
  }
};

void check_tensors(const Case& c, Verdict& verdict) {
  const bool may_take_q_alone = !c.has_cache() && !c.has_concat();
  const bool may_normalise =
      takes_angles(c.operation) ? !c.is_mla() && !c.reads_cache() : !c.has_cache();
  verdict.require(c.tokens() <= kMaxTokens,
                  "batch x seq_len needs to be at most " + std::to_string(kMaxTokens));
  verdict.require(c.kv_heads > 0 || may_take_q_alone, "kv_heads needs to be at least 1");
  verdict.require(!c.norm || may_normalise, name_of(c.operation) + " has no norm");
  verdict.require(c.norm || c.operation != Operation::apply_rms_norm, "apply_rms_norm needs norm");
  verdict.require(c.norm || !c.unit_offset, "unit_offset needs norm");
  verdict.require(c.norm || c.norm_variant == NormVariant::plain, "norm_variant needs norm");
  verdict.require(
      !c.v_norm || (c.norm && c.operation == Operation::rope_and_cache &&
                    c.value_size == c.head_size && c.norm_variant == NormVariant::plain),
      "v_norm needs rope_and_cache with a plain norm, and values as wide as the keys");
  verdict.require(c.in_place || may_normalise,
                  "in_place does not apply to " + name_of(c.operation));
  verdict.require(!c.fp8_result || c.has_concat(), "fp8_result needs an operation with a concat");
}

void check_rotation(const Case& c, Verdict& verdict) {
  const bool may_skip = !takes_angles(c.operation) || (c.has_concat() && !c.has_cache());
  verdict.require(c.rotates() || may_skip, name_of(c.operation) + " needs angles");
  if (takes_angles(c.operation)) {
    verdict.require(c.rotary_dim > 0 && c.rotary_dim % 2 == 0,
                    "rotary_dim needs to be even and at least 2, since channels turn in pairs");
    verdict.require(c.is_mla() || c.rotary_offset + c.rotary_dim <= c.head_size,
                    "rotary_offset + rotary_dim needs to be at most head_size");
  }
  verdict.require(!c.is_mla() || c.rotary_offset == 0, "an MLA case takes no rotary_offset");
  verdict.require(is_one_of(c.angles, AngleKind::table, AngleKind::computed) ||
                      (!c.ragged_positions && c.sections.empty() && c.adapters == 0),
                  "ragged positions, sections and adapters need a table or computed angles");
  if (c.sections.empty()) return;
  verdict.require(!c.ragged_positions, "sections and ragged positions exclude each other");
  verdict.require(c.sections.size() <= 4 && c.rotary_dim <= kMaxMropeWidth,
                  "M-RoPE has at most 4 sections and 512 pairs");
  verdict.require(2 * std::accumulate(c.sections.begin(), c.sections.end(), 0) == c.rotary_dim,
                  "sections need to add up to half of rotary_dim");
}

void check_cache(const Case& c, Verdict& verdict) {
  const bool is_fused = takes_cache(c.operation) && takes_angles(c.operation) && !c.reads_cache();
  const bool is_mla_cache = is_one_of(c.cache, CacheKind::mla, CacheKind::deepseek_fp8);
  verdict.require(c.has_cache() == takes_cache(c.operation),
                  name_of(c.operation) + (c.has_cache() ? " takes no cache" : " needs a cache"));
  verdict.require(!is_fused || is_mla_cache == c.has_concat(),
                  name_of(c.operation) + " cannot use the cache " + name_of(c.cache));
  verdict.require(c.store_k || (is_fused && c.in_place),
                  "store_k: false needs a fused cache write, in place");
  verdict.require(
      c.has_cache() || (c.cache_dtype == CacheDtype::native && c.slots == SlotKind::scattered),
      "cache_dtype and slots need a cache");
  verdict.require(!c.scale_per_head || c.cache_dtype != CacheDtype::native,
                  "scale_per_head needs an fp8 cache_dtype");
  verdict.require(
      c.cache != CacheKind::deepseek_fp8 ||
          (c.head_size == deepseek::kLatent && c.rotary_dim == deepseek::kRope &&
           size_of(c.dtype) == 2 && c.cache_dtype == CacheDtype::native),
      "deepseek_fp8 needs head_size 512, rotary_dim 64, bf16 or fp16, and no cache_dtype");
}

void check_extensions(const Case& c, Verdict& verdict) {
  const bool is_native_nhd = c.cache == CacheKind::nhd && c.cache_dtype == CacheDtype::native;
  verdict.require(!c.has_format() || (is_native_nhd && !c.reads_cache() &&
                                      c.value_size == c.head_size && c.head_size % 32 == 0),
                  "format needs a write to an nhd cache with no cache_dtype, and keys and values "
                  "of one width that is a multiple of 32");
  verdict.require(
      c.operation != Operation::shift_keys ||
          (c.cache_dtype == CacheDtype::native && !c.is_mla() && c.rotary_dim == c.head_size &&
           c.angles == AngleKind::computed && c.sections.empty() && !c.ragged_positions),
      "shift_keys needs computed angles for whole heads, one position for each token, "
      "and a cache of the activations' type that is not MLA's");
  verdict.require(
      c.operation != Operation::copy_pages ||
          (is_native_nhd && c.slots == SlotKind::in_order && c.tokens() % c.page_size == 0),
      "copy_pages needs an nhd cache with no cache_dtype, and in_order slots that "
      "fill whole pages");
  const bool is_extended = c.has_format() || c.norm_variant != NormVariant::plain || c.v_norm ||
                           is_one_of(c.operation, Operation::shift_keys, Operation::copy_pages);
  verdict.require(!is_extended || (c.methods == std::vector{Method::ropewalk} && !c.with_blas &&
                                   c.head_size <= 4096),
                  "this case has only the method ropewalk, for heads of up to 4096");
}

/// Whether the loops of plain_kokkos.hpp do all that the case asks for.
bool is_plain(const Case& c) {
  return c.operation != Operation::gather_kv_cache && c.in_place && !c.unit_offset &&
         !c.fp8_result && c.rotary_offset == 0 && !c.inverse && c.sections.empty() &&
         c.cache != CacheKind::deepseek_fp8 && c.cache_dtype != CacheDtype::e5m2 &&
         !c.scale_per_head;
}

bool is_blas_layer(const Case& c) {
  return is_plain(c) && is_one_of(c.operation, Operation::apply_rope, Operation::rope_and_cache) &&
         c.dtype == Dtype::float32 && c.layout == Layout::packed && c.angles == AngleKind::table &&
         !c.norm && c.adapters == 0 && c.store_k;
}

bool can_do(Method method, const Case& c) {
  if (c.with_blas) return is_one_of(method, Method::ropewalk, Method::kokkos_blas);
  const bool has_one_position = c.sections.empty() && !c.ragged_positions;
  switch (method) {
    case Method::ropewalk:
    case Method::batched:
    case Method::empty_launch: return true;
    case Method::computed: return c.rotates();
    case Method::mrope:
    case Method::mrope_computed:
      return c.rotates() && has_one_position && c.rotary_dim <= kMaxMropeWidth;
    case Method::separate: return c.rotates() && c.in_place && (c.norm || c.has_cache());
    case Method::non_batched:
      return c.operation == Operation::apply_rope && c.adapters > 0 && c.kv_heads > 0 &&
             c.angles == AngleKind::table && c.in_place && has_one_position;
    case Method::single_table: return c.adapters > 0;
    case Method::rotating: return c.has_concat() && !c.rotates();
    case Method::plain_kokkos: return is_plain(c);
    default: return false;
  }
}

}  // namespace

std::string problem_with(const Case& shape) {
  Verdict verdict;
  check_cache(shape, verdict);
  check_tensors(shape, verdict);
  check_rotation(shape, verdict);
  check_extensions(shape, verdict);
  verdict.require(
      !shape.with_blas || is_blas_layer(shape),
      "with_blas needs a packed fp32 apply_rope or rope_and_cache with a table and no options");
  verdict.require(!shape.methods.empty(), "methods is empty");
  for (const Method method : shape.methods)
    verdict.require(can_do(method, shape),
                    "the method " + name_of(method) + " cannot do this case");
  return verdict.problem;
}

}  // namespace ropewalk::perf
