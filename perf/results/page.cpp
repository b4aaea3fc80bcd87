#include "results/page.hpp"

#include <algorithm>
#include <iomanip>
#include <span>
#include <sstream>

#include "results/plot.hpp"

namespace ropewalk::perf {
namespace {

constexpr const char* kPageStart = R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><title>ropewalk's benchmarks</title>
<style>
body { font: 14px sans-serif; max-width: 1120px; margin: 2em auto; padding: 0 1em }
pre, details { overflow-x: auto }
table { border-collapse: collapse }
th, td { padding: 2px 8px; text-align: left; border-bottom: 1px solid #ddd }
.figure { text-align: right; white-space: nowrap }
figure { display: inline-block; vertical-align: top; width: 520px; margin: 0 1em 1em 0 }
figcaption { text-align: center }
figcaption span { white-space: nowrap; margin: 0 4px }
svg { font-size: 12px }
path { stroke: #ddd }
circle { opacity: 0.75 }
</style>
<h1>ropewalk's benchmarks</h1>
)";

constexpr const char* kPageLegend = R"(<h2>Workloads</h2>
<p>Point at a dot to see its row. In a row's name, T is tokens, H heads, D head size and R rotary
width, and * marks inputs of less than four times the cache. The ceiling moves a case's own bytes
with no arithmetic, and the plain copy moves as many bytes from one array to another.</p>
)";

std::string workload_of(const SavedRow& row) {
  return row.case_name.substr(0, row.case_name.find('/'));
}

void write_facts(std::ostream& out, const Facts& facts) {
  out << "<table>\n";
  for (const Fact& fact : facts) {
    if (!fact.value.empty()) out << "<tr><th>" << fact.key << "<td>" << escaped(fact.value) << "\n";
  }
  out << "</table>\n";
}

void write_changes(std::ostream& out, const std::vector<Change>& changes) {
  ScatterPlot plot{"the baseline's median us", "this run's time over the baseline's"};
  for (const Change& change : changes)
    plot.points.push_back({change.before, change.now / change.before, change.method, change.name});
  out << plot;
}

void write_plots(std::ostream& out, std::span<const SavedRow> rows) {
  ScatterPlot times{"tokens", "median us"};
  ScatterPlot rates{"MB moved", "GB/s"};
  for (const SavedRow& row : rows) {
    times.points.push_back({row.figures.at("tokens"), row.microseconds(), row.method, row.name()});
    if (!row.figures.contains("gb_per_s")) continue;
    const double rate = row.figures.at("gb_per_s");
    rates.points.push_back({rate * row.microseconds() * 1e-3, rate, row.method, row.name()});
  }
  out << times << rates;
}

void write_table(std::ostream& out, std::span<const SavedRow> rows) {
  out << "<details><summary>Every row</summary><table>\n<tr><th>case<th>method" << std::fixed;
  for (const Column& column : kColumns) out << "<th class='figure'>" << column.heading;
  for (const SavedRow& row : rows) {
    out << "\n<tr><td>" << escaped(row.case_name)
        << (row.figures.at("fits_in_cache") != 0 ? " *" : "") << "<td>" << row.method;
    for (const Column& column : kColumns) {
      out << "<td class='figure'>" << std::setprecision(column.decimals);
      if (row.figures.contains(column.figure)) out << row.figures.at(column.figure);
    }
  }
  out << "\n</table></details>\n";
}

}  // namespace

std::string page_of(const SavedRun& run, const std::string& summary,
                    const std::vector<Change>& changes) {
  std::ostringstream out;
  out << kPageStart;
  write_facts(out, run.facts);
  out << "<pre>" << escaped(summary) << "</pre>\n";
  write_changes(out, changes);
  out << kPageLegend;
  for (auto first = run.rows.begin(); first != run.rows.end();) {
    const std::string workload = workload_of(*first);
    const auto end = std::find_if(
        first, run.rows.end(), [&](const SavedRow& row) { return workload_of(row) != workload; });
    out << "<h3>" << escaped(workload) << "</h3>\n";
    write_plots(out, {first, end});
    write_table(out, {first, end});
    first = end;
  }
  out << "</html>\n";
  return out.str();
}

}  // namespace ropewalk::perf
