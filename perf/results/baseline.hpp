#pragma once

#include <cstddef>
#include <filesystem>
#include <ostream>
#include <string>
#include <vector>

#include "results/saved_run.hpp"

namespace ropewalk::perf {

/// Reads a results.json, or the one in a folder. A bad file throws std::invalid_argument.
SavedRun read_baseline(const std::filesystem::path& path);

/// A row that both runs have, with its times in microseconds.
struct Change {
  std::string name;
  std::string method;
  double before;
  double now;

  [[nodiscard]] double percent() const { return 100 * (now / before - 1); }
};

/// A run beside its baseline.
class Comparison {
 public:
  Comparison(const SavedRun& baseline, const SavedRun& run, double margin_percent);

  /// A run that has no row of the baseline's has shown nothing, so it fails too.
  [[nodiscard]] bool passes() const;

  /// The greatest slowdown comes first.
  [[nodiscard]] const std::vector<Change>& changes() const { return changes_; }

  void print(std::ostream& out) const;

 private:
  [[nodiscard]] std::size_t slower_rows() const;

  double margin_percent_;
  std::vector<std::string> other_facts_;
  std::vector<Change> changes_;
  std::size_t only_before_ = 0;
  std::size_t only_now_ = 0;
};

}  // namespace ropewalk::perf
