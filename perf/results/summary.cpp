#include "results/summary.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <map>
#include <sstream>
#include <string>
#include <tuple>
#include <utility>

namespace ropewalk::perf {
namespace {

constexpr std::size_t kWorstShown = 5;

/// A short call's time is that of its launch, which overlaps others as no yardstick's does. So
/// calls of different lengths are never averaged, and short ones are given in microseconds.
enum Length { kShort, kShortBackward, kMiddle, kLong };
constexpr std::array kLengths{kShort, kShortBackward, kMiddle, kLong};
constexpr std::array kLengthNames{"short", "short backward", "middle", "long"};
constexpr std::int64_t kMostShortTokens = 256;
constexpr std::int64_t kMostMiddleTokens = 2048;

Length length_of(const Case& shape) {
  if (shape.tokens() <= kMostShortTokens) return shape.is_backward() ? kShortBackward : kShort;
  return shape.tokens() <= kMostMiddleTokens ? kMiddle : kLong;
}

bool is_short(Length length) { return is_one_of(length, kShort, kShortBackward); }

/// A value for each of some rows. They start in rising order.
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

bool has_ceiling(const Result& row) { return row.measurement.ceiling_seconds > 0; }

double percent(const Result& row) {
  return has_ceiling(row) ? row.measurement.percent_of_ceiling()
                          : row.measurement.percent_of_copy();
}

std::string fixed(double value, int decimals) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(decimals) << value;
  return text.str();
}

std::string counted(std::size_t count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

/// Calls that may be averaged, if they are of one length.
struct Kind {
  std::string workload;
  bool is_apart;
  bool is_whole_workload;
  std::string group;
  bool has_ceiling;

  bool operator<(const Kind& other) const {
    const auto order = [](const Kind& x) {
      return std::tie(x.workload, x.is_apart, x.is_whole_workload, x.group, x.has_ceiling);
    };
    return order(*this) < order(other);
  }

  [[nodiscard]] std::string name() const {
    return workload + (group.empty() ? "" : ", " + group) + (is_whole_workload ? ", all" : "") +
           (is_apart ? ", apart" : "");
  }

  [[nodiscard]] const char* yardstick() const { return has_ceiling ? "ceiling" : "plain copy"; }
};

using Kinds = std::map<Kind, std::array<std::vector<Result>, kLengths.size()>>;

Kinds sorted_by_kind(const std::vector<Result>& own_rows) {
  Kinds kinds;
  for (const Result& row : own_rows) {
    const Case& c = *row.shape;
    // Where all calls are held against their ceilings, none needs to be set apart.
    const bool is_apart =
        c.is_held_apart() && !(c.yardstick == Yardstick::ceiling && has_ceiling(row));
    kinds[{c.workload, is_apart, false, c.group, has_ceiling(row)}][length_of(c)].push_back(row);
    if (!is_apart && !c.group.empty())
      kinds[{c.workload, false, true, "", has_ceiling(row)}][length_of(c)].push_back(row);
  }
  return kinds;
}

/// The worst comes first.
Ranking figures_of(const std::vector<Result>& rows, Length length) {
  Ranking figures(rows, is_short(length) ? microseconds : percent);
  if (is_short(length)) std::reverse(figures.entries.begin(), figures.entries.end());
  return figures;
}

void print_worst(std::ostream& out, const Kind& kind, Length length, const Ranking& figures) {
  out << "\n"
      << kind.name() << ": the worst of "
      << counted(figures.entries.size(), std::string(kLengthNames[length]) + " call");
  out << (is_short(length) ? "\n" : std::string(", against the ") + kind.yardstick() + "\n");
  for (std::size_t i = 0; i < std::min(kWorstShown, figures.entries.size()); ++i) {
    const auto& [figure, row] = figures.entries[i];
    out << std::right << std::setw(9) << (is_short(length) ? "" : fixed(figure, 1) + "%")
        << std::setw(11) << fixed(microseconds(*row), 2) << " us  " << row->shape->name() << "\n";
  }
}

void print_worst(std::ostream& out, const Kinds& kinds) {
  for (const auto& [kind, rows] : kinds) {
    for (const Length length : kLengths) {
      const Ranking figures = figures_of(rows[length], length);
      if (kind.is_whole_workload || figures.empty()) continue;
      if (figures.entries[0].row->shape->yardstick == Yardstick::plain_copy)
        print_worst(out, kind, length, figures);
    }
  }
}

std::string cell_of(const std::vector<Result>& rows, Length length) {
  const Ranking figures = figures_of(rows, length);
  if (figures.empty()) return "-";
  const int decimals = is_short(length) ? 2 : 1;
  return fixed(figures.geometric_mean(), decimals) + "; " +
         fixed(figures.entries[0].value, decimals) + " (" + std::to_string(figures.entries.size()) +
         ")";
}

void print_table(std::ostream& out, const Kinds& kinds) {
  if (kinds.empty()) return;
  const auto line = [&](const std::string& name, const auto& cell_for, const char* yardstick) {
    out << std::left << std::setw(27) << name << std::right;
    for (const Length length : kLengths) out << " " << std::setw(20) << cell_for(length);
    out << "  " << yardstick << "\n";
  };
  out << "\nEach cell has the geometric mean; the worst (and the number of calls). A short call "
         "has up to "
      << kMostShortTokens << "\ntokens, and a middle one up to " << kMostMiddleTokens
      << ". Calls that cannot reach a plain copy are apart.\n\n";
  line(
      "",
      [](Length length) {
        return kLengthNames[length] + std::string(is_short(length) ? ", us" : ", %");
      },
      "% of");
  for (const auto& entry : kinds)
    line(
        entry.first.name(), [&](Length length) { return cell_of(entry.second[length], length); },
        entry.first.yardstick());
}

void say_what_was_checked(std::ostream& out, const Results& results) {
  const auto right = std::count_if(results.rows.begin(), results.rows.end(), [](const Result& row) {
    return !is_one_of(row.method, Method::ceiling, Method::plain_copy, Method::empty_launch);
  });
  out << "  " << counted(right, "result") << " matched a float64 reference, and ";
  out << (results.failures == 0 ? "none failed" : std::to_string(results.failures) + " FAILED")
      << ".\n";
}

void say_lead(std::ostream& out, const std::vector<Result>& own_rows, const Results& results,
              Method other, const char* other_name) {
  for (const Length length : kLengths) {
    const Ranking leads(own_rows, [&](const Result& own) {
      const auto found = std::find_if(
          results.rows.begin(), results.rows.end(),
          [&](const Result& row) { return row.shape == own.shape && row.method == other; });
      const bool counts = found != results.rows.end() && length_of(*own.shape) == length;
      return counts ? microseconds(*found) / microseconds(own) : 0;
    });
    if (leads.empty()) continue;
    out << "  In " << counted(leads.entries.size(), std::string(kLengthNames[length]) + " call")
        << ", ropewalk averaged " << fixed(leads.geometric_mean(), 1) << " times the speed of "
        << other_name << ".\n";
  }
}

}  // namespace

void print_summary(std::ostream& out, const Results& results) {
  if (results.rows.empty() && results.failures == 0) return;
  std::vector<Result> own_rows;
  for (const Result& row : results.rows) {
    if (is_main(row.method) && row.shape->has_yardstick()) own_rows.push_back(row);
  }
  const Kinds kinds = sorted_by_kind(own_rows);
  print_worst(out, kinds);
  print_table(out, kinds);

  out << "\nSummary\n";
  say_what_was_checked(out, results);
  say_lead(out, own_rows, results, Method::plain_kokkos, "the same work in plain Kokkos loops");
  say_lead(out, own_rows, results, Method::separate, "its own separate calls");
  if (own_rows.empty()) return;
  out << "  The shortest call took "
      << fixed(Ranking(own_rows, microseconds).entries.front().value, 2)
      << " us, and an empty launch takes " << fixed(results.empty_launch_seconds * 1e6, 2)
      << " us.\n";
}

}  // namespace ropewalk::perf
