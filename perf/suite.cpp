#include "suite.hpp"

#include <benchmark/benchmark.h>

#include <iostream>

#include "build_facts.hpp"
#include "profiler.hpp"
#include "report.hpp"
#include "runner.hpp"

namespace ropewalk::perf {
namespace {

std::string progress(std::size_t index, std::size_t count) {
  return "case " + std::to_string(index + 1) + " of " + std::to_string(count);
}

void record(benchmark::State& state, const Case& shape, const Measurement& result, double stream) {
  std::size_t sample = 0;
  while (state.KeepRunning()) {
    const double middle =
        (static_cast<double>(sample++) + 0.5) / static_cast<double>(state.max_iterations);
    state.SetIterationTime(result.quantile(middle));
  }
  const double median = result.quantile(0.5);
  state.counters["median_us"] = median * 1e6;
  state.counters["p20_us"] = result.quantile(0.2) * 1e6;
  state.counters["p80_us"] = result.quantile(0.8) * 1e6;
  state.counters["fits_in_cache"] = result.fits_in_cache ? 1 : 0;
  if (result.touch_seconds == 0) return;
  const double rate = static_cast<double>(shape.bytes_moved()) / median;
  state.counters["gb_per_s"] = rate * 1e-9;
  state.counters["percent_of_stream"] = 100 * rate / stream;
  state.counters["percent_of_touch"] = 100 * result.touch_seconds / median;
}

}  // namespace

bool run_suite(Machine& machine, const Options& options, const std::vector<Case>& cases, int argc,
               char** argv) {
  benchmark::Initialize(&argc, argv);
  std::cerr << "Measuring the stream ceiling...\n";
  Runner runner(machine, options);
  Report report({{"card", machine.card},
                 {"backend", machine.backend},
                 {"kokkos", kKokkosConfiguration},
                 {"commit", kCommit},
                 {"timing", machine.method},
                 {"seed", std::to_string(options.seed)},
                 {"empty_launch_us", std::to_string(runner.empty_launch_seconds() * 1e6)},
                 {"stream_gb_per_s", std::to_string(runner.stream_bytes_per_second() * 1e-9)}},
                options.save_path);

  int failures = 0;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const Case& shape = cases[i];
    if (!runner.has_room_for(shape)) {
      std::cerr << "Skipping " << shape.name() << ": it needs over half of the free memory.\n";
      continue;
    }
    std::vector<Arm> arms = shape.arms;
    if (shape.has_ceiling()) arms.push_back(Arm::touch);
    for (const Arm arm : arms) {
      const std::string name = shape.name() + "/" + name_of(arm);
      const auto run = [&, i, arm, name](benchmark::State& state) {
        try {
          record(state, shape, runner.measure(shape, arm), runner.stream_bytes_per_second());
          if (arm == shape.arms[0]) state.SetLabel(progress(i, cases.size()));
        } catch (const std::exception& error) {
          std::cerr << "FAILED " << name << ": " << error.what() << "\n";
          state.SkipWithError(error.what());
          ++failures;
        }
      };
      // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): Google Benchmark owns it.
      benchmark::RegisterBenchmark(name.c_str(), run)
          ->UseManualTime()
          ->Iterations(options.samples)
          ->Unit(benchmark::kMicrosecond);
    }
  }
  const std::size_t rows = benchmark::RunSpecifiedBenchmarks(&report);
  if (options.profile) print_profile(std::cout);
  return rows > 0 && failures == 0;
}

}  // namespace ropewalk::perf
