#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "driver/machine.hpp"
#include "driver/options.hpp"

namespace ropewalk::perf {

struct Measurement {
  std::vector<double> seconds;  ///< For one call, in rising order.
  double ceiling_seconds = 0;   ///< Each yardstick is 0 unless its own row has been measured.
  double copy_seconds = 0;
  bool fits_in_cache = false;

  [[nodiscard]] double quantile(double fraction) const;
  [[nodiscard]] double median() const { return quantile(0.5); }
  [[nodiscard]] double percent_of_ceiling() const { return 100 * ceiling_seconds / median(); }
  [[nodiscard]] double percent_of_copy() const { return 100 * copy_seconds / median(); }
};

/// Checks and times methods, holding the memory of one case at a time. Nothing is set up or timed
/// before a row needs it.
class Runner {
 public:
  Runner(Machine& machine, const Options& options) : machine_(machine), options_(options) {}

  /// Bytes a second, read plus written, in place over gigabytes.
  double measure_peak_bandwidth();
  double measure_empty_launch();

  [[nodiscard]] bool has_room_for(const Case& shape) const { return sets_for(shape) > 0; }

  /// Throws if the method's result is wrong.
  Measurement measure(const Case& shape, Method method);

 private:
  struct OpenCase {
    std::string name;
    std::int64_t sets = 0;
    std::unique_ptr<Fixture> fixture{};
    double ceiling_seconds = 0;
    double copy_seconds = 0;
    std::optional<std::uint64_t> checksum{};
  };

  [[nodiscard]] std::int64_t sets_for(const Case& shape) const;
  Fixture& fixture_for(const Case& shape);
  void check(const Case& shape, Method method);

  [[nodiscard]] std::vector<Work> repeated(const std::vector<Work>& one_per_set, std::int64_t bytes,
                                           double seconds) const;
  std::vector<double> time(const std::vector<Work>& one_per_set, std::int64_t bytes);
  std::vector<double> time_method(const Case& shape, Method method);
  std::vector<double> time_plain_copy(const Case& shape);
  std::vector<double> time_ceiling(const std::vector<Moves>& sets, std::int64_t bytes,
                                   bool short_trials);

  Machine& machine_;
  const Options& options_;
  OpenCase open_;
};

}  // namespace ropewalk::perf
