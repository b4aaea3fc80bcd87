#pragma once

#include <array>
#include <regex>
#include <string>
#include <utility>

// The spellings of release 1.0 that scripts rely on. They appear nowhere else.
namespace ropewalk::perf::released {

// Columns of results.csv and keys of results.json.
inline constexpr const char* kMethod = "arm";
inline constexpr const char* kPercentOfPeak = "percent_of_stream";
inline constexpr const char* kPercentOfCeiling = "percent_of_touch";
inline constexpr const char* kPeakGbPerS = "stream_gb_per_s";

inline constexpr std::array<std::pair<const char*, const char*>, 6> kWorkloads{
    {{"W1", "multi_lora"},
     {"W2", "decode_write"},
     {"W3", "partial_rope"},
     {"W4", "mla_concat"},
     {"W5", "gqa_layer"},
     {"W6", "mla_layer"}}};

inline std::string name_of_workload(const std::string& name) {
  for (const auto& [then, now] : kWorkloads) {
    if (name == now) return then;
  }
  return name;
}

/// A --benchmark_filter, with today's names in place of the released ones.
inline std::string updated_filter(std::string filter) {
  const auto rename = [&](const std::string& then, const char* now) {
    filter = std::regex_replace(filter, std::regex("\\b" + then + "\\b"), now);
  };
  for (const auto& [then, now] : kWorkloads) rename(then, now);
  rename("touch", "ceiling");
  return filter;
}

}  // namespace ropewalk::perf::released
