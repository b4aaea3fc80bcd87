#include "driver/suite.hpp"

#include <benchmark/benchmark.h>

#include <iostream>

#include "build_facts.hpp"
#include "driver/profiler.hpp"
#include "driver/report.hpp"
#include "driver/runner.hpp"
#include "driver/summary.hpp"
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

}  // namespace

bool run_suite(Machine& machine, const Options& options, const std::vector<Case>& cases, int argc,
               char** argv) {
  benchmark::Initialize(&argc, argv);
  Runner runner(machine, options);
  Results results;
  results.empty_launch_seconds = runner.measure_empty_launch();
  if (options.wants_peak()) std::cerr << "Measuring the peak bandwidth...\n";
  const double peak = options.wants_peak() ? runner.measure_peak_bandwidth() : 0;
  Report report({{"card", machine.card},
                 {"backend", machine.backend},
                 {"kokkos", kKokkosConfiguration},
                 {"commit", kCommit},
                 {"timing", machine.method},
                 {"seed", std::to_string(options.seed)},
                 {"empty_launch_us", std::to_string(results.empty_launch_seconds * 1e6)},
                 {"peak_gb_per_s", peak > 0 ? std::to_string(peak * 1e-9) : ""},
                 {"overlap", name_of(options.overlap)}},
                options.save_path);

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
  print_summary(std::cout, results);
  return rows > 0 && results.failures == 0;
}

}  // namespace ropewalk::perf
