#include "workloads/rules.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "workloads/names.hpp"
#include "workloads/operands.hpp"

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

/// Whether the call's results are q and k themselves.
bool changes_q_and_k(const Case& c) {
  if (c.operation == Operation::sum_squares) return false;
  if (c.unrotated_q != 0) return true;
  return takes_angles(c.operation) ? !c.is_mla() && !c.reads_cache() : !c.has_cache();
}

void check_tensors(const Case& c, Verdict& verdict) {
  const bool may_take_q_alone = !c.has_cache() && !c.has_concat();
  verdict.require(c.tokens() <= kMaxTokens,
                  "batch x seq_len needs to be at most " + std::to_string(kMaxTokens));
  verdict.require(c.kv_heads > 0 || may_take_q_alone, "kv_heads needs to be at least 1");
  verdict.require(c.in_place || changes_q_and_k(c),
                  "in_place does not apply to " + name_of(c.operation));
  verdict.require(!c.fp8_result || c.has_concat(), "fp8_result needs an operation with a concat");
  verdict.require(c.batched || c.batch_gap == 0, "batch_gap needs batched");
  verdict.require(
      !c.batched || !is_one_of(c.operation, Operation::shift_keys, Operation::copy_pages),
      name_of(c.operation) + " has no activations, so it cannot be batched");
  verdict.require(!c.batched || !is_one_of(c.slots, SlotKind::decode, SlotKind::lockstep_decode),
                  "batched needs slots that are scattered, in_order or prefill");
}

void check_norm(const Case& c, Verdict& verdict) {
  using enum NormVariant;
  verdict.require(!c.norm || (changes_q_and_k(c) && c.operation != Operation::apply_hadamard),
                  name_of(c.operation) + " has no norm");
  verdict.require(c.norm || c.operation != Operation::apply_rms_norm, "apply_rms_norm needs norm");
  verdict.require(c.norm || c.norm_variants.empty(), "norm_variant needs norm");
  verdict.require(c.norm || c.norm_weights == WeightKind::shared, "norm_weights needs norm");
  verdict.require((c.norm && c.norm_weights != WeightKind::none) || !(c.unit_offset || c.norm_bias),
                  "unit_offset and norm_bias need a norm with weights");
  verdict.require(!c.has_variant(across_heads) || !c.has_variant(layer_norm),
                  "across_heads and layer_norm exclude each other");
  verdict.require(!c.has_variant(across_heads) || c.norm_weights != WeightKind::shared,
                  "across_heads needs norm_weights that are per_head or none");
  verdict.require(!c.has_variant(after_rotation) || c.rotates(), "after_rotation needs a rotation");
  verdict.require(!c.v_norm || (c.operation == Operation::rope_and_cache && c.has_values()),
                  "v_norm needs rope_and_cache, and a cache that has values");
  verdict.require(!c.norm_sums || (c.has_variant(across_heads) && !c.has_variant(after_rotation) &&
                                   !c.is_backward()),
                  "norm_sums needs a forward norm with across_heads and no after_rotation");
}

void check_outputs(const Case& c, Verdict& verdict) {
  const bool is_rope = is_one_of(c.operation, Operation::apply_rope, Operation::rope_and_cache);
  verdict.require(c.unrotated_q == 0 || (is_rope && c.kv_heads > 0 && c.norm_variants.empty() &&
                                         c.norm_weights != WeightKind::per_head &&
                                         (c.layout != Layout::packed || c.is_mla())),
                  "unrotated_q needs apply_rope or rope_and_cache with a k, at most a plain norm, "
                  "and outside MLA a layout that is not packed");
  verdict.require(!c.v_out || (is_rope && c.kv_heads > 0 && c.cache != CacheKind::entry),
                  "v_out needs apply_rope or rope_and_cache with a k and a v");
  const GroupFormat format = group_format_of(c.q_format, Role::q);
  verdict.require(
      !c.q_factors || (c.q_format != Format::none && format.scale == ScaleFormat::float32),
      "q_factors needs a q_format whose scales are float32");
  if (c.q_format == Format::none) return;
  verdict.require(is_rope && !c.batched && !format.swizzled && format.bfloat16_channels == 0,
                  "q_format needs apply_rope or rope_and_cache that is not batched, and a format "
                  "that is neither swizzled nor partly bfloat16");
  verdict.require(
      operands_of(c)[0].width % width_unit_of(c.q_format) == 0,
      "q_format needs a width that is a multiple of " + std::to_string(width_unit_of(c.q_format)));
}

void check_hadamard(const Case& c, Verdict& verdict) {
  using enum Operation;
  verdict.require(c.hadamard != 0 || c.operation != apply_hadamard,
                  "apply_hadamard needs hadamard");
  verdict.require(c.value_hadamard == 0 || c.has_values(), "value_hadamard needs a cache's values");
  verdict.require((c.hadamard | c.value_hadamard) == 0 ||
                      is_one_of(c.operation, apply_hadamard, apply_rope, rope_and_cache,
                                write_kv_cache, gather_kv_cache, shift_keys),
                  name_of(c.operation) + " takes no hadamard here");
  for (const Operand& x : operands_of(c)) {
    verdict.require(x.hadamard == 0 || (x.hadamard > 1 && x.width % x.hadamard == 0 &&
                                        std::has_single_bit(static_cast<unsigned>(x.hadamard))),
                    "a hadamard block needs to be a power of two that divides its head");
  }
}

void check_positions(const Case& c, Verdict& verdict) {
  const bool is_computed = c.angles == AngleKind::computed;
  const bool has_plain_ids = !c.has_ragged_positions() && !c.has_grid() && c.sections.empty();
  verdict.require(is_computed || c.angles == AngleKind::table || (has_plain_ids && c.adapters == 0),
                  "ragged positions, sections and adapters need a table or computed angles");
  verdict.require(!c.has_grid() || (is_computed && c.adapters == 0 && !c.interleaved_sections),
                  "a grid needs computed angles, and takes no adapters or interleaved_sections");
  verdict.require(c.operation != Operation::shift_keys || (is_computed && has_plain_ids),
                  "shift_keys needs computed angles, and plain positions on one axis");
  if (!c.position_scale) return;
  verdict.require(is_one_of(c.operation, Operation::apply_rope, Operation::rope_and_cache),
                  "position_scale needs apply_rope or rope_and_cache");
  verdict.require(
      is_computed ? !c.has_grid() : c.angles == AngleKind::table && c.adapters == 0,
      "position_scale needs computed angles without a grid, or a table without adapters");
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
  if (c.sections.empty()) return;
  verdict.require(!c.has_ragged_positions(), "sections and ragged positions exclude each other");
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
  verdict.require(!is_fused || is_mla_cache == c.has_concat() || c.unrotated_q != 0,
                  name_of(c.operation) + " cannot use the cache " + name_of(c.cache));
  verdict.require(c.store_k || (is_fused && c.in_place),
                  "store_k: false needs a fused cache write, in place");
  verdict.require(
      c.has_cache() || (c.cache_dtype == CacheDtype::native && c.slots == SlotKind::scattered),
      "cache_dtype and slots need a cache");
  verdict.require(!c.page_lists || c.has_block_table(),
                  "page_lists needs slots that are decode, lockstep_decode or prefill");
  verdict.require(c.operation != Operation::copy_pages || c.slots == SlotKind::in_order,
                  "copy_pages needs in_order slots");
  verdict.require(!c.scale_per_head || c.cache_dtype != CacheDtype::native,
                  "scale_per_head needs an fp8 cache_dtype");
  verdict.require(
      c.cache != CacheKind::deepseek_fp8 ||
          (c.head_size == deepseek::kLatent && c.rotary_dim == deepseek::kRope &&
           size_of(c.dtype) == 2 && c.cache_dtype == CacheDtype::native),
      "deepseek_fp8 needs head_size 512, rotary_dim 64, bf16 or fp16, and no cache_dtype");
}

void check_format(const Case& c, Verdict& verdict) {
  const std::int64_t entry_width = entry_format_of(c.format).width;
  verdict.require((c.cache == CacheKind::entry) == (entry_width > 0),
                  "the cache entry and the deepseek formats need each other");
  if (!c.has_format()) return;
  const std::string name = name_of(c.format);
  verdict.require(c.cache_dtype == CacheDtype::native, "a format takes no cache_dtype");
  if (entry_width > 0) {
    verdict.require(c.kv_heads == 1 && c.head_size == entry_width,
                    name + " needs kv_heads 1 and head_size " + std::to_string(entry_width));
    return;
  }
  const std::int64_t unit = width_unit_of(c.format);
  verdict.require(is_one_of(c.cache, CacheKind::nhd, CacheKind::hnd),
                  name + " needs an nhd or hnd cache");
  verdict.require(c.head_size % unit == 0 && c.value_size % unit == 0,
                  name + " needs widths that are multiples of " + std::to_string(unit));
  verdict.require(
      c.format != Format::nvfp4_swizzled || (c.cache == CacheKind::hnd && c.page_size % 4 == 0),
      name + " needs an hnd cache whose page_size is a multiple of 4");
}

void check_extensions(const Case& c, Verdict& verdict) {
  const bool varies_the_norm =
      !c.norm_variants.empty() || c.norm_weights != WeightKind::shared || c.norm_bias || c.v_norm;
  const bool is_extended = c.has_format() || varies_the_norm || c.position_scale || c.batched ||
                           c.has_grid() || c.is_backward() ||
                           is_one_of(c.operation, Operation::shift_keys, Operation::copy_pages);
  const bool has_other_outputs = c.unrotated_q != 0 || c.v_out || c.q_format != Format::none ||
                                 (c.hadamard | c.value_hadamard) != 0 ||
                                 c.operation == Operation::sum_squares;
  const auto is_the_librarys = [](Method method) {
    return is_one_of(method, Method::ropewalk, Method::read_pack);
  };
  verdict.require(!(is_extended || has_other_outputs) ||
                      (std::ranges::all_of(c.methods, is_the_librarys) && !c.with_blas &&
                       std::max(c.head_size, c.value_size) <= 4096),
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
  const bool has_one_position = c.sections.empty() && !c.has_ragged_positions();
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
    case Method::read_pack:
      return c.operation == Operation::gather_kv_cache && c.layout == Layout::right && !c.batched &&
             !c.has_block_table() && (c.hadamard | c.value_hadamard) == 0 &&
             std::ranges::all_of(operands_of(c),
                                 [](const Operand& x) { return x.width % 64 == 0; });
    case Method::plain_kokkos: return is_plain(c);
    default: return false;
  }
}

}  // namespace

std::string problem_with(const Case& shape) {
  Verdict verdict;
  check_cache(shape, verdict);
  check_tensors(shape, verdict);
  check_format(shape, verdict);
  check_norm(shape, verdict);
  check_outputs(shape, verdict);
  check_hadamard(shape, verdict);
  check_rotation(shape, verdict);
  check_positions(shape, verdict);
  check_extensions(shape, verdict);
  verdict.require(shape.projection == 0 || (shape.layout == Layout::packed && !shape.batched &&
                                            is_one_of(shape.operation, Operation::apply_rope,
                                                      Operation::rope_and_cache)),
                  "projection needs a packed apply_rope or rope_and_cache that is not batched");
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
