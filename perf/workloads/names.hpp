#pragma once

#include <array>
#include <cstddef>
#include <string>

#include "workloads/case.hpp"

// How files and reports spell each value, in the order of its enumeration.
namespace ropewalk::perf {

constexpr auto names_for(Dtype /*any*/) { return std::array{"bf16", "fp16", "fp32", "fp64"}; }

constexpr auto names_for(Operation /*any*/) {
  return std::array{"apply_rope",     "apply_rms_norm", "write_kv_cache",      "gather_kv_cache",
                    "rope_and_cache", "concat_mla_k",   "concat_mla_q",        "rope_and_cache_mla",
                    "shift_keys",     "copy_pages",     "apply_rope_backward", "apply_hadamard",
                    "sum_squares"};
}

constexpr auto names_for(Layout /*any*/) {
  return std::array{"right", "left", "head_major", "packed"};
}

constexpr auto names_for(AngleKind /*any*/) {
  return std::array{"none", "table", "computed", "per_token"};
}

constexpr auto names_for(CacheKind /*any*/) {
  return std::array{"none", "nhd",          "hnd",  "x_packed", "x_packed_transposed",
                    "mla",  "deepseek_fp8", "entry"};
}

constexpr auto names_for(CacheDtype /*any*/) { return std::array{"native", "e4m3", "e5m2"}; }

constexpr auto names_for(Format /*any*/) {
  return std::array{"none",
                    "vllm_fp8",
                    "vllm_int8",
                    "flashinfer_e4m3",
                    "flashinfer_e5m2",
                    "nvfp4",
                    "nvfp4_swizzled",
                    "mxfp4",
                    "mxfp8",
                    "deepseek_v32_no_rope",
                    "deepseek_v4",
                    "deepseek_v41_fp8",
                    "deepseek_v41_fp4",
                    "deepseek_indexer",
                    "deepseek_indexer_fp4"};
}

constexpr auto names_for(NormVariant /*any*/) {
  return std::array{"plain", "after_rotation", "across_heads", "layer_norm"};
}

constexpr auto names_for(WeightKind /*any*/) { return std::array{"shared", "per_head", "none"}; }

constexpr auto names_for(PositionKind /*any*/) {
  return std::array{"random", "in_order", "ragged", "grid"};
}

constexpr auto names_for(SlotKind /*any*/) {
  return std::array{"scattered", "in_order", "decode", "lockstep_decode", "prefill"};
}

constexpr auto names_for(Yardstick /*any*/) { return std::array{"ceiling", "plain_copy"}; }

constexpr auto names_for(Overlap /*any*/) { return std::array{"off", "on", "early_loads"}; }

constexpr auto names_for(Method /*any*/) {
  return std::array{"ropewalk",    "computed",    "mrope",        "mrope-computed", "separate",
                    "batched",     "non-batched", "single-table", "rotating",       "plain-kokkos",
                    "kokkos-blas", "read-pack",   "empty-launch", "ceiling",        "plain-copy"};
}

template <class Enum>
std::string name_of(Enum value) {
  return names_for(value).at(static_cast<std::size_t>(value));
}

/// The words, with commas between them.
template <class Words>
std::string listed(const Words& words) {
  std::string text;
  for (const auto& word : words) text.append(text.empty() ? "" : ", ").append(word);
  return text;
}

}  // namespace ropewalk::perf
