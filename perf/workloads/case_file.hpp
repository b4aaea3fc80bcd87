#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "workloads/case.hpp"

// Workloads from JSON, as cases/README.md defines it. A bad file throws std::invalid_argument.
namespace ropewalk::perf {

struct Workload {
  std::string name;
  std::vector<Case> cases;
  std::vector<Case> quick_cases;
};

/// `file` names the text in messages.
Workload parse_workload(const std::string& text, const std::string& file);

Workload read_workload(const std::filesystem::path& file);

/// Those of cases/, which are compiled in.
std::vector<Workload> built_in_workloads();

}  // namespace ropewalk::perf
