#pragma once

#include <vector>

#include "ropewalk/detail/model_facts.hpp"
#include "ropewalk/frequencies.hpp"

namespace ropewalk::detail {

ModelFacts facts_of(const Frequencies& frequencies);

/// The sets of several adapters are of one model. Its limit is the largest of theirs.
ModelFacts common_facts(const char* operation, const std::vector<Frequencies>& sets);

}  // namespace ropewalk::detail
