#pragma once

#include <string>
#include <vector>

#include "results/baseline.hpp"
#include "results/saved_run.hpp"

namespace ropewalk::perf {

/// One HTML page that needs no other file. `changes` is empty if the run had no baseline.
std::string page_of(const SavedRun& run, const std::string& summary,
                    const std::vector<Change>& changes);

}  // namespace ropewalk::perf
