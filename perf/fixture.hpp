#pragma once

#include <cstdint>
#include <functional>

#include "case.hpp"
#include "moves.hpp"

namespace ropewalk::perf {

using Work = std::function<void()>;

struct Outcome {
  std::int64_t wrong = 0;      ///< Rows that differ from a float64 computation.
  std::uint64_t checksum = 0;  ///< Of all results, for arms that must agree to the bit.
};

/// The memory of one case: several sets of inputs, so that a run does not stay in cache.
class Fixture {
 public:
  virtual ~Fixture() = default;

  /// Runs the arm once on fresh inputs.
  virtual Outcome check(Arm arm) = 0;

  /// Enqueues the arm on one set. Views are made now, so that the call pays only for itself.
  virtual Work work(Arm arm, std::int64_t set) = 0;

  virtual Moves moves(std::int64_t set) = 0;
};

}  // namespace ropewalk::perf
