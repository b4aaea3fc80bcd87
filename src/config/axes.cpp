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

/// Of the first `count` frequencies, the even ones go first and the odd ones after them.
void deal(std::vector<double>& radians, int count) {
  const std::vector<double> before = radians;
  for (int i = 0; i < count; ++i) radians[i / 2 + i % 2 * ((count + 1) / 2)] = before[i];
}

/// A grid's axes are the row and the column.
AxisMap arrange_grid(const std::string& arrangement, std::vector<double>& radians) {
  const auto pairs = static_cast<int>(radians.size());
  // Pixtral gives every other frequency to each axis. The others give the even ones to both.
  if (arrangement != "axial_dealt") {
    for (int pair = 1; pair < pairs; pair += 2) radians[pair] = radians[pair - 1];
  }
  if (arrangement == "axial_alternating") {
    return map_of(pairs, 2, [](int pair) { return 1 - pair % 2; });
  }
  deal(radians, pairs);
  return AxisMap::sectioned({pairs / 2, pairs / 2});
}

/// M-RoPE's axes are time, height and width.
AxisMap arrange_text(const TextModel& model, const Section& block, RopeConfig& config) {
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

  // The remaining two list their sections as height, width and time.
  const int spatial = sections[0] + sections[1];
  if (arrangement == "alternating_then_time") {
    if (sections[0] != sections[1]) block.refuse_key(kSections, "needs its first two to be equal");
    return map_of(pairs, 3, [&](int pair) { return pair < spatial ? 1 + pair % 2 : 0; });
  }
  if (std::holds_alternative<NoScaling>(config.scaling)) deal(config.frequencies.radians, spatial);
  return map_of(pairs, 3, [&](int pair) {
    return pair < sections[0] ? 1 : pair < spatial ? 2 : 0;
  });
}

}  // namespace

bool is_axial(const TextModel& model) {
  return model.type.word("axes").value_or("").starts_with("axial");
}

void arrange_axes(const TextModel& model, const Section& block, RopeConfig& config) {
  if (!model.type.has("axes") && !block.has(kSections)) return;
  config.is_axial = is_axial(model);
  if (config.rotary_dim > 2 * AxisMap::kMaxPairs ||
      (config.is_axial && config.rotary_dim % 4 != 0)) {
    model.keys.refuse_key("head_dim", "gives a rotary width of ", config.rotary_dim,
                          "; with axes it needs at most ", 2 * AxisMap::kMaxPairs,
                          ", and for a grid a multiple of 4");
  }
  config.axis_map = config.is_axial
                        ? arrange_grid(*model.type.word("axes"), config.frequencies.radians)
                        : arrange_text(model, block, config);
}

}  // namespace ropewalk::detail
