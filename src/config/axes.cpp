#include "config/axes.hpp"

#include <cmath>
#include <numeric>
#include <string>
#include <vector>

namespace ropewalk::detail {
namespace {

constexpr const char* kSections = "mrope_section";

std::vector<int> read_sections(const TextModel& model, const Section& block) {
  const auto stated = block.numbers(kSections);
  std::vector<int> sections;
  for (const double section : stated ? *stated : *model.type.numbers("sections")) {
    if (section < 0 || section > AxisMap::kMaxPairs || section != std::floor(section)) {
      block.refuse_key(kSections, "holds ", section, "; it needs counts of pairs");
    }
    sections.push_back(static_cast<int>(section));
  }
  if (model.type.has("axes") ? sections.size() != 3 : sections.size() > AxisMap::kMaxAxes) {
    block.refuse_key(kSections, "has ", sections.size(), " sections; it needs ",
                     model.type.has("axes") ? "3" : "at most 4");
  }
  return sections;
}

void require_total(const Section& block, const std::vector<int>& sections, int pairs) {
  const int total = std::accumulate(sections.begin(), sections.end(), 0);
  if (total == pairs) return;
  block.refuse_key(kSections, "has ", sections.size(), " sections of ", total,
                   " pairs in all; they need to add up to half the rotary width, ", pairs);
}

template <class AxisOfPair>
AxisMap map_of(int pairs, int axes, const AxisOfPair& axis_of) {
  std::vector<int> axis_of_pair(pairs);
  for (int pair = 0; pair < pairs; ++pair) axis_of_pair[pair] = axis_of(pair);
  return {axis_of_pair, axes};
}

/// A grid's axes are the row and the column, after the frame if there are three.
AxisMap arrange_grid(const TextModel& model, std::vector<double>& radians) {
  const auto pairs = static_cast<int>(radians.size());
  const int axes = grid_axes(model);
  const int each = pairs / axes;
  const auto arrangement = model.type.word("axes");
  const std::vector<double> before = radians;
  if (arrangement == "axial_alternating") {
    for (int pair = 1; pair < pairs; pair += 2) radians[pair] = before[pair - 1];
    return map_of(pairs, 2, [](int pair) { return 1 - pair % 2; });
  }
  // Pixtral gives every other frequency to each axis. The others give the same ones to all.
  for (int pair = 0; pair < pairs; ++pair) {
    radians[pair] = before[pair % each * axes + (arrangement == "axial_dealt" ? pair / each : 0)];
  }
  const bool is_reversed = model.type.has("columns_first");
  return map_of(pairs, axes, [&](int pair) { return is_reversed ? 1 - pair / each : pair / each; });
}

/// M-RoPE's axes are time, height and width.
AxisMap arrange_text(const TextModel& model, const Section& block, const RopeConfig& config) {
  const auto pairs = static_cast<int>(config.frequencies.radians.size());
  const auto arrangement = model.type.word("axes");
  if (arrangement == "alternating") return map_of(pairs, 2, [](int pair) { return pair % 2; });

  const std::vector<int> sections = read_sections(model, block);
  if (arrangement == "interleaved") {
    return map_of(pairs, 3, [&](int pair) { return pair < 3 * sections[pair % 3] ? pair % 3 : 0; });
  }
  require_total(block, sections, pairs);
  if (!arrangement && block.is_true("mrope_interleaved")) return AxisMap::interleaved(sections);
  if (!arrangement || arrangement == "sectioned") return AxisMap::sectioned(sections);

  // ERNIE lists its sections as height, width and time.
  if (sections[0] != sections[1]) block.refuse_key(kSections, "needs its first two to be equal");
  return map_of(pairs, 3, [&](int pair) { return pair < 2 * sections[0] ? 1 + pair % 2 : 0; });
}

}  // namespace

bool is_axial(const TextModel& model) {
  return model.type.word("axes").value_or("").starts_with("axial");
}

int grid_axes(const TextModel& model) {
  return static_cast<int>(model.type.count("grid_axes").value_or(2));
}

void arrange_axes(const TextModel& model, const Section& block, RopeConfig& config) {
  if (!model.type.has("axes") && !block.has(kSections)) return;
  config.is_axial = is_axial(model);
  if (config.rotary_dim > 2 * AxisMap::kMaxPairs ||
      (config.is_axial && config.rotary_dim % (2 * grid_axes(model)) != 0)) {
    model.keys.refuse_key("head_dim", "gives a rotary width of ", config.rotary_dim,
                          "; with axes it needs at most ", 2 * AxisMap::kMaxPairs,
                          ", and for a grid a multiple of 4");
  }
  config.axis_map = config.is_axial ? arrange_grid(model, config.frequencies.radians)
                                    : arrange_text(model, block, config);
}

}  // namespace ropewalk::detail
