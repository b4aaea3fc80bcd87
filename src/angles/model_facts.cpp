#include "angles/model_facts.hpp"

#include <algorithm>
#include <charconv>
#include <string>
#include <string_view>

#include "plan/refuse.hpp"
#include "ropewalk/detail/table_building.hpp"

namespace ropewalk::detail {
namespace {

constexpr std::string_view kLabel = "ropewalk::table";
constexpr std::string_view kHeadSize = ", heads of ";
constexpr std::string_view kAxial = ", axial";

}  // namespace

ModelFacts facts_of(const Frequencies& frequencies) {
  return {frequencies.pairing.has_value(), frequencies.pairing.value_or(Pairing::half_split),
          frequencies.head_size.value_or(0),
          std::min(frequencies.position_limit.value_or(kComputedPositions), kComputedPositions),
          frequencies.is_axial};
}

ModelFacts common_facts(const char* operation, const std::vector<Frequencies>& sets) {
  Frequencies all{.radians = {}, .position_limit = 0};
  const auto agree = [&](const char* name, auto& so_far, const auto& own) {
    if (so_far && own && so_far != own) {
      refuse(operation, "the sets differ in their ", name, "; they need to be of one model");
    }
    if (own) so_far = own;
  };
  for (const Frequencies& set : sets) {
    agree("pairing", all.pairing, set.pairing);
    agree("head_size", all.head_size, set.head_size);
    all.position_limit = std::max(*all.position_limit, facts_of(set).position_limit);
    all.is_axial = all.is_axial || set.is_axial;
  }
  return facts_of(all);
}

// A table has no row beyond its frequencies' limit, so its label leaves that out.
std::string label_of_table(const ModelFacts& model) {
  std::string label(kLabel);
  if (model.has_pairing) label += text(", ", name_of(model.pairing));
  if (model.head_size != 0) label += text(kHeadSize, model.head_size);
  if (model.is_axial) label += kAxial;
  return label;
}

ModelFacts facts_in_label(std::string_view label) {
  ModelFacts model;
  if (!label.starts_with(kLabel)) return model;
  for (const Pairing pairing : {Pairing::half_split, Pairing::interleaved}) {
    if (label.find(name_of(pairing)) != std::string_view::npos) model = {true, pairing};
  }
  model.is_axial = label.find(kAxial) != std::string_view::npos;
  if (const std::size_t at = label.find(kHeadSize); at != std::string_view::npos) {
    std::from_chars(label.data() + at + kHeadSize.size(), label.data() + label.size(),
                    model.head_size);
  }
  return model;
}

}  // namespace ropewalk::detail
