#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "machine.hpp"
#include "options.hpp"

namespace ropewalk::perf {

struct Measurement {
  std::vector<double> seconds;  ///< For one call, in rising order.
  double touch_seconds = 0;     ///< 0 if the case has no such ceiling.
  bool fits_in_cache = false;

  [[nodiscard]] double quantile(double fraction) const;
};

/// Checks and times arms, holding the memory of one case at a time.
class Runner {
 public:
  Runner(Machine& machine, const Options& options);

  [[nodiscard]] double stream_bytes_per_second() const { return stream_; }
  [[nodiscard]] double empty_launch_seconds() const { return empty_launch_; }
  [[nodiscard]] bool has_room_for(const Case& shape) const { return sets_for(shape) > 0; }

  /// Throws if the arm's result is wrong.
  Measurement measure(const Case& shape, Arm arm);

 private:
  [[nodiscard]] std::int64_t sets_for(const Case& shape) const;
  void open(const Case& shape);
  void check(Arm arm);
  std::vector<double> time(const std::vector<Work>& one_per_set, std::int64_t bytes, int samples,
                           bool host_only = false);
  std::vector<double> time_fastest_touch(const std::vector<Moves>& sets, std::int64_t bytes);

  Machine& machine_;
  const Options& options_;
  double stream_ = 0;
  double empty_launch_ = 0;
  std::string open_case_;
  std::int64_t sets_ = 0;
  std::unique_ptr<Fixture> fixture_;
  std::vector<double> touch_;
  std::optional<std::uint64_t> checksum_;
};

}  // namespace ropewalk::perf
