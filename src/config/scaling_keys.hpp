#pragma once

#include <cstdint>
#include <optional>

#include "config/section.hpp"
#include "ropewalk/frequencies.hpp"

namespace ropewalk::detail {

struct ScalingKeys {
  const Section& model;
  const Section& block;  ///< rope_scaling or rope_parameters, of one layer type.
  std::optional<std::int64_t> max_positions;
  std::int64_t seq_len;
  std::int64_t pairs;
};

/// The scheme that the block names, with its parameters.
Scaling read_scaling(const ScalingKeys& keys);

}  // namespace ropewalk::detail
