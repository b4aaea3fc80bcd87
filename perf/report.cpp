#include "report.hpp"

#include <array>
#include <cstdio>
#include <iomanip>
#include <iostream>
#include <stdexcept>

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
                              Column{"percent_of_stream", "% stream", 1},
                              Column{"percent_of_touch", "% touch", 1}};

std::ofstream create(const std::filesystem::path& folder, const char* name) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  std::ofstream file(folder / name);
  if (!file) throw std::invalid_argument("--save-path: cannot write " + (folder / name).string());
  return file;
}

std::pair<std::string, std::string> case_and_arm(const std::string& name) {
  return {name.substr(0, name.rfind('/')), name.substr(name.rfind('/') + 1)};
}

}  // namespace

Report::Report(Facts facts, const std::filesystem::path& folder) : facts_(std::move(facts)) {
  for (const auto& [key, value] : facts_) benchmark::AddCustomContext(key, value);
  if (folder.empty()) return;
  csv_ = create(folder, "results.csv");
  json_file_ = create(folder, "results.json");
  json_.SetOutputStream(&json_file_);
}

bool Report::ReportContext(const Context& machine) {
  csv_ << "case,arm,";
  for (const auto& [key, value] : facts_)
    std::cout << std::left << std::setw(17) << key << value << "\n";
  std::cout << "\nEach arm is checked before it is timed. * marks inputs of less than four times "
               "the cache.\nT is tokens, H heads, D head size and R rotary width. Stream is the "
               "memory's best rate, and\ntouch moves a case's bytes with no arithmetic: see "
               "docs/performance.md.\n\n"
            << std::setw(18) << "" << std::right;
  for (const Column& column : kColumns) {
    std::cout << std::setw(11) << column.heading;
    csv_ << column.counter << ",";
  }
  std::cout << std::endl;
  csv_ << "fits_in_cache";
  for (const auto& [key, value] : facts_) csv_ << "," << key;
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
  const auto [name, arm] = case_and_arm(run.run_name.function_name);
  if (name != last_case_)
    std::cout << name << (run.counters.at("fits_in_cache") != 0 ? " *" : "") << "\n";
  last_case_ = name;
  std::cout << "  " << std::left << std::setw(16) << arm << std::right << std::fixed;
  for (const Column& column : kColumns) {
    const auto found = run.counters.find(column.counter);
    if (found != run.counters.end())
      std::cout << std::setw(11) << std::setprecision(column.decimals) << found->second.value;
  }
  std::cout << "  " << run.report_label << std::endl;
}

void Report::write_csv(const Run& run) {
  const auto [name, arm] = case_and_arm(run.run_name.function_name);
  csv_ << name << "," << arm << ",";
  for (const Column& column : kColumns) {
    if (const auto found = run.counters.find(column.counter); found != run.counters.end())
      csv_ << found->second.value;
    csv_ << ",";
  }
  csv_ << run.counters.at("fits_in_cache").value;
  for (const auto& [key, value] : facts_) csv_ << "," << std::quoted(value, '"', '"');
  csv_ << std::endl;
}

}  // namespace ropewalk::perf
