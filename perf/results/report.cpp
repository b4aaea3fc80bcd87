#include "driver/report.hpp"

#include <array>
#include <iomanip>
#include <iostream>
#include <stdexcept>
#include <utility>

#include "workloads/operands.hpp"

namespace ropewalk::perf {
namespace {

struct Column {
  const char* counter;
  const char* heading;
  int decimals;
};

constexpr std::array kColumns{Column{"median_us", "median us", 2},
                              Column{"p20_us", "p20", 2},
                              Column{"p80_us", "p80", 2},
                              Column{"gb_per_s", "GB/s", 1},
                              Column{"percent_of_peak", "% peak", 1},
                              Column{"percent_of_ceiling", "% ceiling", 1},
                              Column{"percent_of_copy", "% copy", 1}};

constexpr std::array kCsvCounters{
    "tokens",          "median_us",          "p20_us",          "p80_us",        "gb_per_s",
    "percent_of_peak", "percent_of_ceiling", "percent_of_copy", "fits_in_cache", "held_apart"};

constexpr const char* kLegend = R"(
Each method is checked before it is timed. * marks inputs of less than four times the cache.
T is tokens, H heads, D head size and R rotary width. Peak is the memory's best bandwidth. The
ceiling moves a case's own bytes with no arithmetic, and the plain copy moves as many bytes from one
array to another: see docs/performance.md.

)";

std::ofstream create(const std::filesystem::path& folder, const char* name) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  std::ofstream file(folder / name);
  if (!file) throw std::invalid_argument("--save-path: cannot write " + (folder / name).string());
  return file;
}

std::pair<std::string, std::string> case_and_method(const std::string& name) {
  return {name.substr(0, name.rfind('/')), name.substr(name.rfind('/') + 1)};
}

}  // namespace

void record(benchmark::State& state, const Case& shape, const Measurement& result,
            double peak_bytes_per_second) {
  std::size_t sample = 0;
  while (state.KeepRunning()) {
    const double middle =
        (static_cast<double>(sample++) + 0.5) / static_cast<double>(state.max_iterations);
    state.SetIterationTime(result.quantile(middle));
  }
  auto& counters = state.counters;
  counters["median_us"] = result.median() * 1e6;
  counters["p20_us"] = result.quantile(0.2) * 1e6;
  counters["p80_us"] = result.quantile(0.8) * 1e6;
  counters["fits_in_cache"] = result.fits_in_cache ? 1 : 0;
  counters["tokens"] = static_cast<double>(shape.tokens());
  if (!shape.has_yardstick()) return;
  const double rate = static_cast<double>(bytes_moved(shape)) / result.median();
  counters["gb_per_s"] = rate * 1e-9;
  counters["held_apart"] = shape.is_held_apart() ? 1 : 0;
  if (peak_bytes_per_second > 0) counters["percent_of_peak"] = 100 * rate / peak_bytes_per_second;
  if (result.ceiling_seconds > 0) counters["percent_of_ceiling"] = result.percent_of_ceiling();
  if (result.copy_seconds > 0) counters["percent_of_copy"] = result.percent_of_copy();
}

Report::Report(Facts facts, const std::filesystem::path& folder) : facts_(std::move(facts)) {
  for (const Fact& fact : facts_) benchmark::AddCustomContext(fact.key, fact.value);
  if (folder.empty()) return;
  csv_ = create(folder, "results.csv");
  json_file_ = create(folder, "results.json");
  json_.SetOutputStream(&json_file_);
}

bool Report::ReportContext(const Context& machine) {
  for (const Fact& fact : facts_) {
    if (!fact.value.empty())
      std::cout << std::left << std::setw(17) << fact.key << fact.value << "\n";
  }
  std::cout << kLegend << std::setw(18) << "" << std::right;
  for (const Column& column : kColumns) std::cout << std::setw(11) << column.heading;
  std::cout << std::endl;

  csv_ << "case,method";
  for (const char* counter : kCsvCounters) csv_ << "," << counter;
  for (const Fact& fact : facts_) csv_ << "," << fact.key;
  csv_ << "\n";
  return !json_file_.is_open() || json_.ReportContext(machine);
}

void Report::ReportRuns(const std::vector<Run>& runs) {
  for (const Run& run : runs) {
    if (run.run_type != Run::RT_Iteration || !run.counters.contains("median_us")) continue;
    print(run);
    write_csv(run);
  }
  if (json_file_.is_open()) json_.ReportRuns(runs);
}

void Report::Finalize() {
  if (json_file_.is_open()) json_.Finalize();
}

void Report::print(const Run& run) {
  const auto [name, method] = case_and_method(run.run_name.function_name);
  if (name != last_case_)
    std::cout << name << (run.counters.at("fits_in_cache") != 0 ? " *" : "") << "\n";
  last_case_ = name;
  std::cout << "  " << std::left << std::setw(16) << method << std::right << std::fixed;
  for (const Column& column : kColumns) {
    const auto found = run.counters.find(column.counter);
    std::cout << std::setw(11) << std::setprecision(column.decimals);
    if (found == run.counters.end()) {
      std::cout << "";
    } else {
      std::cout << found->second.value;
    }
  }
  std::cout << "  " << run.report_label << std::endl;
}

void Report::write_csv(const Run& run) {
  const auto [name, method] = case_and_method(run.run_name.function_name);
  csv_ << name << "," << method;
  for (const char* counter : kCsvCounters) {
    csv_ << ",";
    if (const auto found = run.counters.find(counter); found != run.counters.end())
      csv_ << found->second.value;
  }
  for (const Fact& fact : facts_) csv_ << "," << std::quoted(fact.value, '"', '"');
  csv_ << std::endl;
}

}  // namespace ropewalk::perf
