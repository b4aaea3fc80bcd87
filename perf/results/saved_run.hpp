#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

namespace ropewalk::perf {

/// Something that holds for the whole run.
struct Fact {
  std::string key;
  std::string value;
};

using Facts = std::vector<Fact>;

/// One method's figures for one case.
struct SavedRow {
  std::string case_name;
  std::string method;
  std::map<std::string, double> figures;

  /// `name` is that of the case, then a slash, and then the method's.
  static SavedRow named(const std::string& name) {
    return {name.substr(0, name.rfind('/')), name.substr(name.rfind('/') + 1), {}};
  }

  [[nodiscard]] std::string name() const { return case_name + "/" + method; }
  [[nodiscard]] double microseconds() const { return figures.at("median_us"); }
};

struct SavedRun {
  Facts facts;
  std::vector<SavedRow> rows;
};

/// A figure that the screen and the page show.
struct Column {
  const char* figure;
  const char* heading;
  int decimals;
};

inline constexpr std::array kColumns{Column{"median_us", "median us", 2},
                                     Column{"p20_us", "p20", 2},
                                     Column{"p80_us", "p80", 2},
                                     Column{"gb_per_s", "GB/s", 1},
                                     Column{"percent_of_peak", "% peak", 1},
                                     Column{"percent_of_ceiling", "% ceiling", 1},
                                     Column{"percent_of_copy", "% copy", 1}};

}  // namespace ropewalk::perf
