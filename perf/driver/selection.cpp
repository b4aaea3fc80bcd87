#include "driver/selection.hpp"

#include <algorithm>
#include <iostream>
#include <set>
#include <stdexcept>
#include <string>

#include "workloads/case_file.hpp"
#include "workloads/names.hpp"
#include "workloads/rules.hpp"
#include "workloads/sweep.hpp"

namespace ropewalk::perf {
namespace {

#ifdef ROPEWALK_PERF_HAS_BLAS
constexpr bool kHasBlas = true;
#else
constexpr bool kHasBlas = false;
#endif

std::vector<Workload> known_workloads(const Options& options) {
  std::vector<Workload> workloads;
  for (const auto& file : options.case_files) workloads.push_back(read_workload(file));
  if (!options.model.config.empty()) {
    const std::string text = cases_of_model(options.model);
    std::cerr << "The model's calls, as a file for --cases:\n" << text << "\n";
    workloads.push_back(parse_workload(text, options.model.config.string()));
  }
  if (!workloads.empty()) return workloads;
  workloads = built_in_workloads();
  workloads.push_back(sweep_workload(options.seed, options.sweep_count));
  return workloads;
}

std::vector<Workload> chosen_workloads(const Options& options) {
  std::vector<Workload> workloads = known_workloads(options);
  std::vector<std::string> wanted = options.workloads;
  if (wanted.empty() && options.quick && options.case_files.empty() && options.model.config.empty())
    wanted = {"multi_lora", "decode_write", "partial_rope", "mla_concat"};
  for (const std::string& name : wanted) {
    const auto has_it = [&](const Workload& workload) { return workload.name == name; };
    if (std::any_of(workloads.begin(), workloads.end(), has_it)) continue;
    std::vector<std::string> names;
    names.reserve(workloads.size());
    for (const Workload& workload : workloads) names.push_back(workload.name);
    throw std::invalid_argument("--workload: '" + name + "' is not one of " + listed(names));
  }
  std::erase_if(workloads, [&](const Workload& workload) {
    return !wanted.empty() && std::count(wanted.begin(), wanted.end(), workload.name) == 0;
  });
  return workloads;
}

Case reshaped(Case shape, const Options& options) {
  if (options.is_neox_style) shape.interleaved = !*options.is_neox_style;
  if (options.num_heads) {
    if (shape.kv_heads > 0)
      shape.kv_heads = std::clamp<std::int64_t>(*options.num_heads * shape.kv_heads / shape.q_heads,
                                                1, kMaxHeads);
    shape.q_heads = *options.num_heads;
  }
  if (options.head_size) {
    if (!shape.is_mla() && shape.rotary_dim == shape.head_size)
      shape.rotary_dim = *options.head_size / 2 * 2;
    shape.head_size = shape.value_size = *options.head_size;
  }
  shape.rotary_dim = options.rotary_dim.value_or(shape.rotary_dim);
  if (shape.rotary_dim > kMaxMropeWidth) {
    std::erase_if(shape.methods, [](Method method) {
      return is_one_of(method, Method::mrope, Method::mrope_computed);
    });
  }
  return shape;
}

/// Models differ too much for one shape to suit them all, so those that it does not suit are left
/// out. Elsewhere that is the user's mistake.
bool survives_reshaping(const Case& shape) {
  const std::string problem = problem_with(shape);
  if (problem.empty()) return true;
  if (shape.yardstick == Yardstick::plain_copy) {
    std::cerr << "Skipping " << shape.name() << ": " << problem << ".\n";
    return false;
  }
  if (shape.is_mla() || shape.rotary_dim <= shape.head_size)
    throw std::invalid_argument(shape.name() + ": " + problem);
  throw std::invalid_argument(shape.workload + " would rotate " + std::to_string(shape.rotary_dim) +
                              " channels of " + std::to_string(shape.head_size) +
                              "; --rotary-dim needs to be at most --head-size");
}

bool can_run_here(const Case& shape, const Options& options) {
  if (shape.projection > 0) return false;
  if (shape.with_blas) return kHasBlas && shape.dtype == Dtype::float32;
  return !shape.times_the_host || !options.on_cpu;
}

template <class T>
std::vector<T> given_or(const std::vector<T>& given, T usual) {
  return given.empty() ? std::vector<T>{usual} : given;
}

/// The case once for each type and size that the options list.
std::vector<Case> variations(const Case& listed_case, const Options& options) {
  std::vector<Case> cases;
  Case shape = reshaped(listed_case, options);
  for (const Dtype dtype : given_or(options.dtypes, listed_case.dtype)) {
    for (const std::int64_t batch : given_or(options.batch_sizes, listed_case.batch)) {
      for (const std::int64_t length : given_or(options.seq_lens, listed_case.seq_len)) {
        shape.dtype = dtype;
        shape.batch = batch;
        shape.seq_len = length;
        cases.push_back(shape);
      }
    }
  }
  return cases;
}

}  // namespace

std::vector<Case> cases_for(const Options& options) {
  std::vector<Case> cases;
  std::set<std::string> names;
  for (const Workload& workload : chosen_workloads(options)) {
    for (const Case& listed_case : options.quick ? workload.quick_cases : workload.cases) {
      for (Case& shape : variations(listed_case, options)) {
        if (!can_run_here(shape, options) || !names.insert(shape.name()).second ||
            !survives_reshaping(shape))
          continue;
        std::erase_if(shape.methods, [&](Method method) { return !options.wants(method); });
        shape.overlap = options.overlap;
        cases.push_back(shape);
      }
    }
  }
  if (cases.empty()) {
    throw std::invalid_argument(
        "nothing to run: 'host' needs a GPU, 'layer' needs float32 and a build with Kokkos "
        "Kernels, a case with a projection needs perf.compare, and --quick leaves some cases out");
  }
  return cases;
}

}  // namespace ropewalk::perf
