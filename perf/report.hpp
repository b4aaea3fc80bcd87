#pragma once

#include <benchmark/benchmark.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

namespace ropewalk::perf {

using Facts = std::vector<std::pair<std::string, std::string>>;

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
