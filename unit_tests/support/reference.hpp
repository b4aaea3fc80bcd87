#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/problem.hpp"

namespace ropewalk::test {

struct Verdict {
  std::string failure;  ///< Empty if all is well.
  std::vector<std::uint64_t>
      bits;  ///< Of every element written, in an order that layout does not change.
};

/// Compares the buffers after a call with a plain float64 computation, and marks what may change.
Verdict compare_with_reference(const Problem& problem);

}  // namespace ropewalk::test
