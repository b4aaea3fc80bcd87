#pragma once

#include <benchmark/benchmark.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "driver/runner.hpp"
#include "results/saved_run.hpp"

namespace ropewalk::perf {

/// Gives Google Benchmark a row's time, and the figures that a Report prints.
void record(benchmark::State& state, const Case& shape, const Measurement& result,
            double peak_bytes_per_second);

/// Throws if a Report would replace a file in this folder.
void require_no_results_in(const std::filesystem::path& folder);

/// Prints a table as rows finish. Given a folder, also writes results.json and results.csv there.
class Report : public benchmark::BenchmarkReporter {
 public:
  Report(Facts facts, std::filesystem::path folder);

  bool ReportContext(const Context& machine) override;
  void ReportRuns(const std::vector<Run>& runs) override;
  void Finalize() override;

  [[nodiscard]] const SavedRun& so_far() const { return run_; }

  /// Writes report.html, if there is a folder.
  void save_page(const std::string& html) const;

 private:
  void print(const SavedRow& row, const std::string& label) const;
  void write_csv(const SavedRow& row);

  SavedRun run_;
  std::filesystem::path folder_;
  std::ofstream csv_;
  std::ofstream json_file_;
  benchmark::JSONReporter json_;
};

}  // namespace ropewalk::perf
