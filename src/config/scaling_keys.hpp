#pragma once

#include <cstdint>
#include <string>

#include "config/rope_block.hpp"
#include "ropewalk/frequencies.hpp"

namespace ropewalk::detail {

struct ScalingKeys {
  const TextModel& model;
  const RopeBlock& block;
  std::int64_t seq_len;
  std::int64_t pairs;
};

std::string rope_type(const Section& block);

/// The scheme that the block names, with its parameters. Refuses a key that it would overlook.
Scaling read_scaling(const ScalingKeys& keys);

}  // namespace ropewalk::detail
