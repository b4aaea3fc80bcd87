#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "workloads/case.hpp"
#include "workloads/model_cases.hpp"

namespace ropewalk::perf {

/// What is not given stays as each workload has it.
struct Options {
  std::vector<std::string> workloads;
  std::vector<std::string> case_files;
  ModelChoice model;
  std::vector<std::string> methods;
  int sweep_count = 24;
  std::optional<bool> is_neox_style;
  std::vector<std::int64_t> batch_sizes;
  std::vector<std::int64_t> seq_lens;
  std::optional<std::int64_t> num_heads;
  std::optional<std::int64_t> head_size;
  std::optional<std::int64_t> rotary_dim;
  std::vector<Dtype> dtypes;
  Overlap overlap = kDefaultOverlap;
  std::uint64_t seed = 0;
  bool on_cpu = false;
  int gpu = -1;
  std::filesystem::path save_path;
  bool overwrite = false;
  std::optional<std::string> baseline;
  double margin_percent = 10;
  int samples = 15;
  std::int64_t max_sets = 1024;
  bool quick = false;
  bool profile = false;

  [[nodiscard]] bool wants(Method method) const;
  [[nodiscard]] bool wants_peak() const;
};

/// Exits after --help or a bad value. Kokkos's and Google Benchmark's own flags are passed over.
Options parse_options(int argc, char** argv, bool has_gpu);

}  // namespace ropewalk::perf
