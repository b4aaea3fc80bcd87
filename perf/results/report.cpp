#include "results/report.hpp"

#include <array>
#include <iomanip>
#include <iostream>
#include <stdexcept>
#include <utility>

#include "workloads/operands.hpp"

namespace ropewalk::perf {
namespace {

constexpr const char* kCsvFile = "results.csv";
constexpr const char* kJsonFile = "results.json";
constexpr const char* kPageFile = "report.html";

constexpr std::array kCsvFigures{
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
  file.exceptions(std::ios::badbit | std::ios::failbit);
  return file;
}

}  // namespace

void record(benchmark::State& state, const Case& shape, const Measurement& result,
            double peak_bytes_per_second) {
  // Google Benchmark reports the mean of what it is given.
  while (state.KeepRunning()) state.SetIterationTime(result.median());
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

void require_no_results_in(const std::filesystem::path& folder) {
  for (const char* name : {kCsvFile, kJsonFile, kPageFile}) {
    if (!std::filesystem::exists(folder / name)) continue;
    throw std::invalid_argument("--save-path: " + (folder / name).string() +
                                " exists; choose another folder, or add --overwrite");
  }
}

Report::Report(Facts facts, std::filesystem::path folder)
    : run_{std::move(facts), {}}, folder_(std::move(folder)) {
  for (const Fact& fact : run_.facts) benchmark::AddCustomContext(fact.key, fact.value);
  if (folder_.empty()) return;
  csv_ = create(folder_, kCsvFile);
  json_file_ = create(folder_, kJsonFile);
  json_.SetOutputStream(&json_file_);
  // A run that is cut short must not leave an earlier one's page beside its rows.
  std::filesystem::remove(folder_ / kPageFile);
}

bool Report::ReportContext(const Context& machine) {
  for (const Fact& fact : run_.facts) {
    if (!fact.value.empty())
      std::cout << std::left << std::setw(17) << fact.key << fact.value << "\n";
  }
  std::cout << kLegend << std::setw(18) << "" << std::right;
  for (const Column& column : kColumns) std::cout << std::setw(11) << column.heading;
  std::cout << std::endl;

  csv_ << "case,method";
  for (const char* figure : kCsvFigures) csv_ << "," << figure;
  for (const Fact& fact : run_.facts) csv_ << "," << fact.key;
  csv_ << "\n";
  return !json_file_.is_open() || json_.ReportContext(machine);
}

void Report::ReportRuns(const std::vector<Run>& runs) {
  std::vector<Run> renamed = runs;
  for (Run& run : renamed) {
    run.run_name.iterations = run.run_name.time_type = "";
    if (run.run_type != Run::RT_Iteration || !run.counters.contains("median_us")) continue;
    SavedRow row = SavedRow::named(run.run_name.function_name);
    for (const auto& [figure, counter] : run.counters) row.figures[figure] = counter.value;
    print(row, run.report_label);
    write_csv(row);
    run_.rows.push_back(std::move(row));
  }
  if (json_file_.is_open()) json_.ReportRuns(renamed);
}

void Report::Finalize() {
  if (json_file_.is_open()) json_.Finalize();
}

void Report::save_page(const std::string& html) const {
  if (!folder_.empty()) create(folder_, kPageFile) << html << std::flush;
}

void Report::print(const SavedRow& row, const std::string& label) const {
  if (run_.rows.empty() || row.case_name != run_.rows.back().case_name)
    std::cout << row.case_name << (row.figures.at("fits_in_cache") != 0 ? " *" : "") << "\n";
  std::cout << "  " << std::left << std::setw(16) << row.method << std::right << std::fixed;
  for (const Column& column : kColumns) {
    std::cout << std::setw(11) << std::setprecision(column.decimals);
    if (row.figures.contains(column.figure)) {
      std::cout << row.figures.at(column.figure);
    } else {
      std::cout << "";
    }
  }
  std::cout << "  " << label << std::endl;
}

void Report::write_csv(const SavedRow& row) {
  csv_ << row.case_name << "," << row.method;
  for (const char* figure : kCsvFigures) {
    csv_ << ",";
    if (row.figures.contains(figure)) csv_ << row.figures.at(figure);
  }
  for (const Fact& fact : run_.facts) csv_ << "," << std::quoted(fact.value, '"', '"');
  csv_ << std::endl;
}

}  // namespace ropewalk::perf
