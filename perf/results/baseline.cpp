#include "results/baseline.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <functional>
#include <iomanip>
#include <map>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace ropewalk::perf {
namespace {

SavedRun parse_run(const nlohmann::json& root) {
  SavedRun run;
  for (const auto& fact : root.at("context").items()) {
    if (fact.value().is_string()) run.facts.push_back({fact.key(), fact.value()});
  }
  for (const nlohmann::json& entry : root.at("benchmarks")) {
    // A row that failed has no time, and --benchmark_repetitions adds rows of statistics.
    if (!entry.contains("median_us") || entry.at("run_type") != "iteration") continue;
    const std::string name = entry.at("name");
    SavedRow& row =
        run.rows.emplace_back(SavedRow::named(name.substr(0, name.find("/iterations:"))));
    row.figures["median_us"] = entry.at("median_us");
    if (row.microseconds() <= 0) throw std::invalid_argument(name + " has no positive time");
  }
  if (run.rows.empty()) throw std::invalid_argument("it has no times");
  return run;
}

}  // namespace

SavedRun read_baseline(const std::filesystem::path& path) {
  const auto file = std::filesystem::is_directory(path) ? path / "results.json" : path;
  std::ifstream text(file);
  if (!text) throw std::invalid_argument("--baseline: " + file.string() + " cannot be read");
  try {
    return parse_run(nlohmann::json::parse(text));
  } catch (const std::exception& error) {
    throw std::invalid_argument("--baseline: " + file.string() +
                                " is not the results.json of a whole run: " + error.what());
  }
}

Comparison::Comparison(const SavedRun& baseline, const SavedRun& run, double margin_percent)
    : margin_percent_(margin_percent) {
  for (const Fact& fact : run.facts) {
    const auto before = std::find_if(baseline.facts.begin(), baseline.facts.end(),
                                     [&](const Fact& other) { return other.key == fact.key; });
    if (before != baseline.facts.end() && before->value != fact.value)
      other_facts_.push_back(fact.key + " was '" + before->value + "', and is '" + fact.value +
                             "'");
  }
  std::map<std::string, double> times;
  for (const SavedRow& row : baseline.rows) times[row.name()] = row.microseconds();
  std::map<std::string, double> not_run = times;
  for (const SavedRow& row : run.rows) {
    not_run.erase(row.name());
    if (const auto found = times.find(row.name()); found != times.end())
      changes_.push_back({row.name(), row.method, found->second, row.microseconds()});
  }
  only_before_ = not_run.size();
  only_now_ = run.rows.size() - changes_.size();
  std::ranges::sort(changes_, std::greater{}, &Change::percent);
}

std::size_t Comparison::slower_rows() const {
  return std::ranges::count_if(
      changes_, [&](const Change& change) { return change.percent() > margin_percent_; });
}

bool Comparison::passes() const { return !changes_.empty() && slower_rows() == 0; }

void Comparison::print(std::ostream& out) const {
  out << "\nAgainst the baseline\n" << std::right;
  for (const std::string& fact : other_facts_) out << "  " << fact << ".\n";
  if (changes_.empty()) {
    out << "  FAILED: this run and the baseline have no row in common.\n";
    return;
  }
  double logarithms = 0;
  for (const Change& change : changes_) {
    logarithms += std::log(change.now / change.before);
    if (std::abs(change.percent()) <= margin_percent_) continue;
    out << std::fixed << std::setprecision(1) << std::showpos << std::setw(10) << change.percent()
        << "% " << std::noshowpos << std::setprecision(2) << std::setw(11) << change.before
        << " us to" << std::setw(11) << change.now << " us  " << change.name << "\n";
  }
  out << "  Rows in both runs: " << changes_.size() << ". Only in the baseline: " << only_before_
      << ". Only in this run: " << only_now_ << ".\n"
      << "  As a geometric mean, they take " << std::fixed << std::setprecision(3)
      << std::exp(logarithms / static_cast<double>(changes_.size())) << " times as long.\n"
      << (passes() ? "  Passed" : "  FAILED") << ": rows over " << std::defaultfloat
      << std::setprecision(9) << margin_percent_ << "% slower: " << slower_rows() << ".\n";
}

}  // namespace ropewalk::perf
