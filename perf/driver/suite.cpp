#include "driver/suite.hpp"

#include <benchmark/benchmark.h>

#include <iostream>
#include <optional>
#include <sstream>

#include "build_facts.hpp"
#include "commit.hpp"
#include "driver/profiler.hpp"
#include "driver/runner.hpp"
#include "kernels/cpu/instruction_set.hpp"
#include "results/baseline.hpp"
#include "results/page.hpp"
#include "results/report.hpp"
#include "results/summary.hpp"
#include "workloads/names.hpp"

namespace ropewalk::perf {
namespace {

/// The yardsticks come first, so that the methods are held against those that a filter has kept.
std::vector<Method> rows_of(const Case& shape, const Options& options) {
  std::vector<Method> rows = shape.yardsticks();
  std::erase_if(rows, [&](Method method) { return !options.wants(method); });
  rows.insert(rows.end(), shape.methods.begin(), shape.methods.end());
  return rows;
}

std::string progress(std::size_t index, std::size_t count) {
  return "case " + std::to_string(index + 1) + " of " + std::to_string(count);
}

Facts facts_of(const Machine& machine, const Options& options, const Results& results,
               double peak) {
  return {
      {"card", machine.card},
      {"backend", machine.backend},
      {"kokkos", kKokkosConfiguration},
      {"version", kRelease},
      {"commit", kCommit},
      {"compiler", kCompiler},
      {"flags", kFlags},
      {"instruction_set", machine.is_gpu ? machine.architecture
                                         : std::string(detail::name_of_chosen_instruction_set())},
      {"timing", machine.method},
      {"seed", std::to_string(options.seed)},
      {"empty_launch_us", std::to_string(results.empty_launch_seconds * 1e6)},
      {"peak_gb_per_s", peak > 0 ? std::to_string(peak * 1e-9) : ""},
      {"overlap", name_of(options.overlap)}};
}

/// Prints the summary and saves the page. Returns whether the run is as fast as any baseline.
bool conclude(const Report& report, const Results& results, const std::optional<SavedRun>& baseline,
              double margin_percent) {
  std::ostringstream summary;
  print_summary(summary, results);
  const Comparison comparison(baseline.value_or(SavedRun{}), report.so_far(), margin_percent);
  if (baseline) comparison.print(summary);
  std::cout << summary.str();
  report.save_page(page_of(report.so_far(), summary.str(), comparison.changes()));
  return !baseline || comparison.passes();
}

}  // namespace

bool run_suite(Machine& machine, const Options& options, const std::vector<Case>& cases, int argc,
               char** argv) {
  benchmark::Initialize(&argc, argv);
  std::optional<SavedRun> baseline;
  if (options.baseline) baseline = read_baseline(*options.baseline);
  if (!options.save_path.empty() && !options.overwrite) require_no_results_in(options.save_path);

  Runner runner(machine, options);
  Results results;
  results.empty_launch_seconds = runner.measure_empty_launch();
  if (options.wants_peak()) std::cerr << "Measuring the peak bandwidth...\n";
  const double peak = options.wants_peak() ? runner.measure_peak_bandwidth() : 0;
  Report report(facts_of(machine, options, results, peak), options.save_path);

  for (std::size_t i = 0; i < cases.size(); ++i) {
    const Case& shape = cases[i];
    if (!runner.has_room_for(shape)) {
      std::cerr << "Skipping " << shape.name() << ": it needs over half of the free memory.\n";
      continue;
    }
    std::string label = progress(i, cases.size());
    for (const Method method : rows_of(shape, options)) {
      const std::string name = shape.name() + "/" + name_of(method);
      const auto run = [&, method, name, label](benchmark::State& state) {
        try {
          results.rows.push_back({&shape, method, runner.measure(shape, method)});
          record(state, shape, results.rows.back().measurement, peak);
          state.SetLabel(label);
        } catch (const std::exception& error) {
          std::cerr << "FAILED " << name << ": " << error.what() << "\n";
          state.SkipWithError(error.what());
          ++results.failures;
        }
      };
      // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): Google Benchmark owns it.
      benchmark::RegisterBenchmark(name.c_str(), run)
          ->UseManualTime()
          ->Iterations(options.samples)
          ->Unit(benchmark::kMicrosecond);
      label.clear();
    }
  }
  const std::size_t rows = benchmark::RunSpecifiedBenchmarks(&report);
  if (options.profile) print_profile(std::cout);
  const bool is_fast_enough = conclude(report, results, baseline, options.margin_percent);
  return rows > 0 && results.failures == 0 && is_fast_enough;
}

}  // namespace ropewalk::perf
