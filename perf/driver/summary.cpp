#include "driver/summary.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <map>
#include <sstream>
#include <string>
#include <utility>

namespace ropewalk::perf {
namespace {

constexpr std::size_t kWorstShown = 5;

/// A value for each of some rows, in rising order.
class Ranking {
 public:
  /// Leaves out the rows whose value is 0, which stands for not measured.
  template <class ValueOf>
  Ranking(const std::vector<Result>& rows, const ValueOf& value_of) {
    for (const Result& row : rows) {
      if (const double value = value_of(row); value > 0) entries.push_back({value, &row});
    }
    std::sort(entries.begin(), entries.end(),
              [](const Entry& a, const Entry& b) { return a.value < b.value; });
  }

  [[nodiscard]] bool empty() const { return entries.empty(); }

  [[nodiscard]] double geometric_mean() const {
    double sum = 0;
    for (const Entry& entry : entries) sum += std::log(entry.value);
    return std::exp(sum / static_cast<double>(entries.size()));
  }

  struct Entry {
    double value;
    const Result* row;
  };

  std::vector<Entry> entries;
};

double microseconds(const Result& row) { return row.measurement.median() * 1e6; }
double percent_of_copy(const Result& row) { return row.measurement.percent_of_copy(); }
double percent_of_ceiling(const Result& row) { return row.measurement.percent_of_ceiling(); }

std::string fixed(double value, int decimals) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(decimals) << value;
  return text.str();
}

std::string counted(std::size_t count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

void print_worst(std::ostream& out, const Ranking& percents, const char* yardstick) {
  if (percents.empty()) return;
  out << "  Percent of " << yardstick << ": geometric mean " << fixed(percents.geometric_mean(), 1)
      << ". The worst:\n";
  for (std::size_t i = 0; i < std::min(kWorstShown, percents.entries.size()); ++i) {
    const auto& [percent, row] = percents.entries[i];
    out << std::right << std::setw(10) << fixed(percent, 1) << "%" << std::setw(11)
        << fixed(microseconds(*row), 2) << " us  " << row->shape->name() << "\n";
  }
}

void print_times(std::ostream& out, const std::vector<Result>& rows) {
  const Ranking times(rows, microseconds);
  out << "  Microseconds: geometric mean " << fixed(times.geometric_mean(), 2) << ", worst "
      << fixed(times.entries.back().value, 2) << " in " << times.entries.back().row->shape->name()
      << "\n";
}

void print_workload_tables(std::ostream& out, const std::vector<Result>& own_rows) {
  struct Group {
    std::vector<Result> usual;
    std::vector<Result> apart;
  };
  std::map<std::pair<std::string, std::int64_t>, Group> groups;
  for (const Result& row : own_rows) {
    if (row.shape->yardstick != Yardstick::plain_copy) continue;
    Group& group = groups[{row.shape->workload, row.shape->tokens()}];
    (row.shape->is_held_apart() ? group.apart : group.usual).push_back(row);
  }
  for (const auto& [key, group] : groups) {
    const std::string heading = key.first + ", " + counted(key.second, "token") + ": ";
    if (!group.usual.empty()) {
      out << "\n" << heading << counted(group.usual.size(), "call") << "\n";
      print_times(out, group.usual);
      print_worst(out, Ranking(group.usual, percent_of_copy), "a plain copy");
    }
    if (!group.apart.empty()) {
      out << "\n"
          << heading << counted(group.apart.size(), "call") << " that cannot reach a plain copy\n";
      print_times(out, group.apart);
      print_worst(out, Ranking(group.apart, percent_of_ceiling), "the no-arithmetic ceiling");
    }
  }
}

void say_what_was_checked(std::ostream& out, const Results& results) {
  const auto right = std::count_if(results.rows.begin(), results.rows.end(), [](const Result& row) {
    return !is_one_of(row.method, Method::ceiling, Method::plain_copy, Method::empty_launch);
  });
  out << "  " << counted(right, "result") << " matched a float64 reference, and ";
  out << (results.failures == 0 ? "none failed" : std::to_string(results.failures) + " FAILED")
      << ".\n";
}

void say_speed(std::ostream& out, const Ranking& percents, const char* yardstick) {
  if (percents.empty()) return;
  out << "  In " << counted(percents.entries.size(), "case") << ", ropewalk averaged "
      << fixed(percents.geometric_mean(), 0) << "% of the speed of " << yardstick
      << "; the worst was " << fixed(percents.entries.front().value, 0) << "%.\n";
}

void say_lead(std::ostream& out, const std::vector<Result>& own_rows, const Results& results,
              Method other, const char* other_name) {
  const Ranking leads(own_rows, [&](const Result& own) {
    const auto found = std::find_if(
        results.rows.begin(), results.rows.end(),
        [&](const Result& row) { return row.shape == own.shape && row.method == other; });
    return found == results.rows.end() ? 0 : microseconds(*found) / microseconds(own);
  });
  if (leads.empty()) return;
  out << "  In " << counted(leads.entries.size(), "case") << ", ropewalk averaged "
      << fixed(leads.geometric_mean(), 1) << " times the speed of " << other_name << ".\n";
}

}  // namespace

void print_summary(std::ostream& out, const Results& results) {
  if (results.rows.empty() && results.failures == 0) return;
  std::vector<Result> own_rows;
  for (const Result& row : results.rows) {
    if (is_main(row.method) && row.shape->has_yardstick()) own_rows.push_back(row);
  }
  print_workload_tables(out, own_rows);

  out << "\nSummary\n";
  say_what_was_checked(out, results);
  say_speed(out, Ranking(own_rows, percent_of_ceiling), "moving its bytes with no arithmetic");
  const Ranking copies(own_rows, [](const Result& row) {
    return row.shape->is_held_apart() ? 0 : percent_of_copy(row);
  });
  say_speed(out, copies, "a plain copy of as many bytes");
  say_lead(out, own_rows, results, Method::plain_kokkos, "the same work in plain Kokkos loops");
  say_lead(out, own_rows, results, Method::separate, "its own separate calls");
  if (own_rows.empty()) return;
  out << "  The shortest call took "
      << fixed(Ranking(own_rows, microseconds).entries.front().value, 2)
      << " us, and an empty launch takes " << fixed(results.empty_launch_seconds * 1e6, 2)
      << " us.\n";
}

}  // namespace ropewalk::perf
