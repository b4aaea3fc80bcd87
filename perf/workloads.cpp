#include "workloads.hpp"

#include <algorithm>
#include <set>
#include <stdexcept>
#include <string>

namespace ropewalk::perf {
namespace {

using Cases = std::vector<Case>;
using Counts = std::vector<std::int64_t>;

const Counts kLayerTokens{1, 16, 64, 256, 1024, 8192, 32768};

#ifdef ROPEWALK_PERF_HAS_BLAS
constexpr bool kHasBlas = true;
#else
constexpr bool kHasBlas = false;
#endif

void add_grid(Cases& cases, Case shape, const Counts& batches, const Counts& lengths) {
  for (const std::int64_t batch : batches) {
    for (const std::int64_t length : lengths) {
      shape.batch = batch;
      shape.seq_len = length;
      cases.push_back(shape);
    }
  }
}

void add_multi_lora(Cases& cases) {
  cases.push_back({.workload = "W1",
                   .dtype = Dtype::float32,
                   .batch = 16,
                   .seq_len = 512,
                   .q_heads = 8,
                   .kv_heads = 8,
                   .rotary_dim = 32,
                   .angles = Source::stacked,
                   .arms = {Arm::batched, Arm::non_batched, Arm::single_table, Arm::computed,
                            Arm::plain_kokkos}});
}

void add_decode(Cases& cases, bool quick) {
  for (const CacheOrder order : {CacheOrder::hnd, CacheOrder::x_packed}) {
    Case shape{.workload = "W2",
               .variant = order == CacheOrder::hnd ? "plain" : "x-packed",
               .dtype = Dtype::float16,
               .q_heads = 16,
               .kv_heads = 16,
               .head_size = 4096,
               .rotary_dim = 4096,
               .angles = Source::per_token,
               .cache = order,
               .page_size = 64,
               .decodes = true,
               .store_k = false,
               .arms = {Arm::ropewalk, Arm::separate, Arm::plain_kokkos}};
    add_grid(cases, shape, {16}, quick ? Counts{64} : Counts{1, 2, 4, 8, 16, 32, 64});
    shape.q_heads = shape.kv_heads = 32;
    shape.head_size = shape.rotary_dim = 128;
    shape.page_size = 16;
    add_grid(cases, shape, quick ? Counts{} : Counts{16, 64, 256, 1024}, {64});
  }
}

void add_partial_rope(Cases& cases, bool quick) {
  for (const std::int64_t heads : quick ? Counts{32} : Counts{32, 48}) {
    add_grid(cases,
             {.workload = "W3",
              .q_heads = heads,
              .kv_heads = heads,
              .rotary_dim = 32,
              .arms = {Arm::ropewalk, Arm::computed, Arm::plain_kokkos}},
             quick ? Counts{1, 16} : Counts{1, 4, 16, 64},
             quick ? Counts{512} : Counts{64, 128, 256, 512});
  }
}

void add_concat(Cases& cases, bool quick) {
  for (const std::int64_t heads : {128, 16}) {
    add_grid(cases,
             {.workload = "W4",
              .job = Job::concat,
              .q_heads = heads,
              .rotary_dim = 64,
              .interleaved = true,
              .arms = {Arm::ropewalk, Arm::rotating, Arm::plain_kokkos}},
             {1}, quick ? Counts{2048} : Counts{2048, 4096, 8192, 16384, 32768});
  }
}

/// RoPE alone, the cache write alone, and then each step added in turn.
Cases grouped_query_steps() {
  Case shape{
      .workload = "W5",
      .variant = "rope",
      .q_heads = 32,
      .kv_heads = 8,
      .packed_qkv = true,
      .arms = {Arm::ropewalk, Arm::computed, Arm::mrope, Arm::mrope_computed, Arm::plain_kokkos}};
  Cases steps(5, shape);
  steps[1].variant = "write";
  steps[1].angles = Source::none;
  steps[1].arms = {Arm::ropewalk, Arm::plain_kokkos};
  for (std::size_t i = 1; i < steps.size(); ++i) {
    steps[i].cache = CacheOrder::nhd;
    steps[i].norm = i >= 3;
    steps[i].fp8 = i == 4;
    if (i < 2) continue;
    steps[i].variant = std::string(i >= 3 ? "norm+" : "") + (i == 4 ? "rope+fp8" : "rope+write");
    steps[i].arms = {Arm::ropewalk, Arm::computed, Arm::separate, Arm::plain_kokkos};
  }
  return steps;
}

Case latent_layer(std::int64_t heads) {
  return {.workload = "W6",
          .job = Job::latent,
          .q_heads = heads,
          .head_size = 512,
          .rotary_dim = 64,
          .interleaved = true,
          .cache = CacheOrder::nhd,
          .page_size = 64,
          .arms = {Arm::ropewalk, Arm::computed, Arm::separate, Arm::plain_kokkos}};
}

void add_host_costs(Cases& cases) {
  const Cases steps = grouped_query_steps();
  Cases concats;
  add_concat(concats, true);
  for (Case shape : {steps[0], steps[2], steps[4], concats[0], latent_layer(16)}) {
    if (shape.variant.empty()) shape.variant = shape.job == Job::concat ? "concat" : "mla";
    shape.workload = "host";
    shape.seq_len = 1;
    shape.times_the_host = true;
    shape.arms = {Arm::ropewalk, Arm::empty_launch};
    cases.push_back(shape);
  }
}

void add_layer(Cases& cases) {
  cases.push_back({.workload = "layer",
                   .variant = "rope",
                   .job = Job::layer,
                   .dtype = Dtype::float32,
                   .seq_len = 2048,
                   .q_heads = 8,
                   .kv_heads = 2,
                   .arms = {Arm::ropewalk, Arm::kokkos_blas}});
  add_grid(cases,
           {.workload = "layer",
            .variant = "gemm+prologue",
            .job = Job::layer,
            .dtype = Dtype::float32,
            .q_heads = 8,
            .kv_heads = 2,
            .packed_qkv = true,
            .cache = CacheOrder::nhd,
            .arms = {Arm::ropewalk, Arm::kokkos_blas}},
           {1}, {16, 512});
}

Cases standard_cases(const Options& options) {
  Cases cases;
  add_multi_lora(cases);
  add_decode(cases, options.quick);
  add_partial_rope(cases, options.quick);
  add_concat(cases, options.quick);
  if (options.quick && options.workloads.empty()) return cases;
  const Counts tokens = options.quick ? Counts{64} : kLayerTokens;
  for (const Case& step : grouped_query_steps()) add_grid(cases, step, {1}, tokens);
  for (const std::int64_t heads : {128, 16}) add_grid(cases, latent_layer(heads), {1}, tokens);
  if (kHasBlas) add_layer(cases);
  if (!options.on_cpu) add_host_costs(cases);
  return cases;
}

Case reshaped(Case shape, const Options& options) {
  if (options.is_neox_style) shape.interleaved = !*options.is_neox_style;
  if (options.num_heads) {
    shape.kv_heads = std::max<std::int64_t>(*options.num_heads * shape.kv_heads / shape.q_heads, 1);
    shape.q_heads = *options.num_heads;
  }
  const bool is_mla = shape.job == Job::concat || shape.job == Job::latent;
  const bool is_full = !is_mla && shape.rotary_dim == shape.head_size;
  shape.head_size = options.head_size.value_or(shape.head_size);
  shape.rotary_dim =
      options.rotary_dim.value_or(is_full ? shape.head_size / 2 * 2 : shape.rotary_dim);
  if (!is_mla && shape.rotary_dim > shape.head_size) {
    throw std::invalid_argument(
        shape.workload + " would rotate " + std::to_string(shape.rotary_dim) + " channels of " +
        std::to_string(shape.head_size) + "; --rotary-dim needs to be at most --head-size");
  }
  if (shape.rotary_dim > 1024) {
    std::erase_if(shape.arms,
                  [](Arm arm) { return arm == Arm::mrope || arm == Arm::mrope_computed; });
  }
  return shape;
}

template <class T>
std::vector<T> given_or(const std::vector<T>& given, T usual) {
  return given.empty() ? std::vector<T>{usual} : given;
}

}  // namespace

std::vector<Case> cases_for(const Options& options) {
  Cases all;
  for (const Case& standard : standard_cases(options)) {
    const auto wanted = given_or(options.workloads, standard.workload);
    if (std::find(wanted.begin(), wanted.end(), standard.workload) == wanted.end()) continue;
    Case shape = reshaped(standard, options);
    for (const Dtype dtype : given_or(options.dtypes, shape.dtype)) {
      shape.dtype = dtype;
      if (shape.job == Job::layer && dtype != Dtype::float32) continue;
      add_grid(all, shape, given_or(options.batch_sizes, shape.batch),
               given_or(options.seq_lens, shape.seq_len));
    }
  }
  std::set<std::string> names;
  Cases distinct;
  for (const Case& shape : all) {
    if (names.insert(shape.name()).second) distinct.push_back(shape);
  }
  if (distinct.empty()) {
    throw std::invalid_argument(
        "nothing to run: 'host' needs a GPU, and 'layer' needs float32 and a build with Kokkos "
        "Kernels");
  }
  return distinct;
}

}  // namespace ropewalk::perf
