#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ropewalk/overlap.hpp"

// What is measured, without any memory. cases/README.md defines each field and value.
namespace ropewalk::perf {

enum class Dtype { bfloat16, float16, float32, float64, e4m3, e5m2, int8, e2m1 };

enum class Operation {
  apply_rope,
  apply_rms_norm,
  write_kv_cache,
  gather_kv_cache,
  rope_and_cache,
  concat_mla_k,
  concat_mla_q,
  rope_and_cache_mla,
  shift_keys,
  copy_pages,
  apply_rope_backward,
  apply_hadamard,
  sum_squares,
};

enum class Layout { right, left, head_major, packed };
enum class AngleKind { none, table, computed, per_token };
enum class CacheKind { none, nhd, hnd, x_packed, x_packed_transposed, mla, deepseek_fp8, entry };
enum class CacheDtype { native, e4m3, e5m2 };
enum class NormVariant { plain, after_rotation, across_heads, layer_norm };
enum class WeightKind { shared, per_head, none };
enum class PositionKind { random, in_order, ragged, grid };
enum class SlotKind { scattered, in_order, decode, lockstep_decode, prefill };
enum class Yardstick { ceiling, plain_copy };

/// The library's presets: those of pages, and then those of entries.
enum class Format {
  none,
  vllm_fp8,
  vllm_int8,
  flashinfer_e4m3,
  flashinfer_e5m2,
  nvfp4,
  nvfp4_swizzled,
  mxfp4,
  mxfp8,
  deepseek_v32_no_rope,
  deepseek_v4,
  deepseek_v41_fp8,
  deepseek_v41_fp4,
  deepseek_indexer,
  deepseek_indexer_fp4,
};

/// One way to do a case's work, or with the last two, to move as many bytes.
enum class Method {
  ropewalk,
  computed,
  mrope,
  mrope_computed,
  separate,
  batched,
  non_batched,
  single_table,
  rotating,
  plain_kokkos,
  kokkos_blas,
  read_pack,
  empty_launch,
  ceiling,
  plain_copy,
};

inline constexpr std::int64_t kPositions = 8192;
inline constexpr double kBase = 10000;
inline constexpr std::int64_t kMaxCount = std::int64_t{1} << 24;  ///< Of batch and of seq_len.
inline constexpr std::int64_t kMaxHeads = 4096;
inline constexpr std::int64_t kMaxWidth = 1 << 16;
inline constexpr std::int64_t kMaxMropeWidth = 1024;

/// DeepSeek's cache entry: the latent in e4m3, a float scale for each group of it, then k_rope.
namespace deepseek {
inline constexpr int kLatent = 512;
inline constexpr int kGroup = 128;
inline constexpr int kRope = 64;
inline constexpr int kRopeStart = kLatent + kLatent / kGroup * 4;
inline constexpr int kEntryBytes = kRopeStart + kRope * 2;
}  // namespace deepseek

struct Case {
  std::string workload;
  std::string variant;
  std::string group;
  Operation operation = Operation::apply_rope;
  Dtype dtype = Dtype::bfloat16;
  std::int64_t batch = 1;
  std::int64_t seq_len = 1;
  std::int64_t q_heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_size = 0;  ///< For MLA, of the part that does not rotate.
  std::int64_t value_size = 0;
  Layout layout = Layout::right;
  bool batched = false;
  std::int64_t batch_gap = 0;
  bool in_place = true;
  bool norm = false;
  bool unit_offset = false;
  std::vector<NormVariant> norm_variants;
  WeightKind norm_weights = WeightKind::shared;
  bool norm_bias = false;
  bool v_norm = false;
  bool position_scale = false;
  bool fp8_result = false;
  bool norm_sums = false;
  std::int64_t unrotated_q = 0;
  bool v_out = false;
  Format q_format = Format::none;
  bool q_factors = false;
  std::int64_t hadamard = 0;
  std::int64_t value_hadamard = 0;

  AngleKind angles = AngleKind::table;
  bool native_angles = false;
  std::int64_t rotary_dim = 0;
  std::int64_t rotary_offset = 0;
  bool interleaved = false;
  bool inverse = false;
  PositionKind positions = PositionKind::random;
  std::vector<int> sections;
  bool interleaved_sections = false;
  std::int64_t adapters = 0;
  bool int32_indices = false;

  CacheKind cache = CacheKind::none;
  CacheDtype cache_dtype = CacheDtype::native;
  Format format = Format::none;
  bool scale_per_head = false;
  std::int64_t page_size = 16;
  bool store_k = true;
  SlotKind slots = SlotKind::scattered;
  bool page_lists = false;

  std::vector<Method> methods{Method::ropewalk};
  Yardstick yardstick = Yardstick::ceiling;
  bool times_the_host = false;
  bool with_blas = false;
  std::int64_t projection = 0;        ///< Only perf.compare runs a case that has one.
  Overlap overlap = kDefaultOverlap;  ///< From the command line; no file sets it.

  [[nodiscard]] std::string name() const;
  [[nodiscard]] std::int64_t tokens() const;

  [[nodiscard]] bool rotates() const { return angles != AngleKind::none; }
  [[nodiscard]] bool has_cache() const { return cache != CacheKind::none; }
  [[nodiscard]] bool has_format() const { return format != Format::none; }
  [[nodiscard]] bool has_values() const { return has_cache() && cache != CacheKind::entry; }
  [[nodiscard]] bool has_ragged_positions() const { return positions == PositionKind::ragged; }
  [[nodiscard]] bool has_grid() const { return positions == PositionKind::grid; }
  [[nodiscard]] bool is_backward() const { return operation == Operation::apply_rope_backward; }
  [[nodiscard]] bool has_variant(NormVariant wanted) const;
  [[nodiscard]] bool has_block_table() const;
  [[nodiscard]] bool reads_cache() const;
  [[nodiscard]] bool has_concat() const;
  [[nodiscard]] bool is_mla() const;
  [[nodiscard]] Dtype angle_dtype() const { return native_angles ? dtype : Dtype::float32; }

  /// Whether the time is that of the memory traffic, and not of a projection or of the host.
  [[nodiscard]] bool has_yardstick() const { return !times_the_host && !with_blas; }

  /// Whether no kernel could reach a plain copy, because the call uses only parts of the memory's
  /// sectors or lines. It is then held against its own ceiling, if it can have one.
  [[nodiscard]] bool is_held_apart() const;

  /// The rows that the methods are compared with: the plain copy, the ceiling, or both.
  [[nodiscard]] std::vector<Method> yardsticks() const;
};

template <class Value, class... Choices>
bool is_one_of(Value value, Choices... choices) {
  return ((value == choices) || ...);
}

/// Whether the operation can rotate at all.
inline bool takes_angles(Operation operation) {
  return !is_one_of(operation, Operation::apply_rms_norm, Operation::write_kv_cache,
                    Operation::gather_kv_cache, Operation::copy_pages, Operation::apply_hadamard,
                    Operation::sum_squares);
}

inline bool takes_cache(Operation operation) {
  return is_one_of(operation, Operation::write_kv_cache, Operation::gather_kv_cache,
                   Operation::rope_and_cache, Operation::rope_and_cache_mla, Operation::shift_keys,
                   Operation::copy_pages);
}

/// Whether the method is the library's one call for the case as it is described.
inline bool is_main(Method method) { return is_one_of(method, Method::ropewalk, Method::batched); }

/// An element of e2m1 counts as the byte that it shares.
inline std::int64_t size_of(Dtype dtype) {
  if (dtype == Dtype::float64) return 8;
  if (dtype == Dtype::float32) return 4;
  return is_one_of(dtype, Dtype::bfloat16, Dtype::float16) ? 2 : 1;
}

}  // namespace ropewalk::perf
