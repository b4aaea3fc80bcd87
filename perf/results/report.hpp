#pragma once

#include <benchmark/benchmark.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "driver/runner.hpp"

namespace ropewalk::perf {

/// Something that holds for the whole run.
struct Fact {
  std::string key;
  std::string value;
};

using Facts = std::vector<Fact>;

/// Gives Google Benchmark a row's times, and the figures that a Report prints.
void record(benchmark::State& state, const Case& shape, const Measurement& result,
            double peak_bytes_per_second);

/// Prints a table as rows finish. Given a folder, also writes results.json and results.csv there.
class Report : public benchmark::BenchmarkReporter {
 public:
  Report(Facts facts, const std::filesystem::path& folder);

  bool ReportContext(const Context& machine) override;
  void ReportRuns(const std::vector<Run>& runs) override;
  void Finalize() override;

 private:
  void print(const Run& run);
  void write_csv(const Run& run);

  Facts facts_;
  std::ofstream csv_;
  std::ofstream json_file_;
  benchmark::JSONReporter json_;
  std::string last_case_;
};

}  // namespace ropewalk::perf
