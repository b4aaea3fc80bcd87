#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <optional>

#include "python/runtime.hpp"
#include "ropewalk/detail/entry_points.hpp"

namespace ropewalk::python {

/// Reads the flat arguments of one call, group by group, in the order of _arguments.py.
class CallReader {
 public:
  explicit CallReader(const nanobind::args& arguments) : arguments_(arguments) {}

  RopeOptions options;
  detail::AngleSource angles;

  detail::Array input(const char* name) { return required(name, false); }
  detail::Array output(const char* name) { return required(name, true); }
  detail::Output scaled_output(const char* name);

  /// A target, then its source if that is another, then a scale. Absent if the target is None.
  std::optional<detail::Flow> flow(const char* name, bool is_required = true);

  /// Fills in `angles` and its part of `options`. Returns whether there are any.
  bool read_angles();

  std::optional<RmsNorm> norm(const char* name);
  detail::CacheLayout cache(detail::Type activations, bool is_written = true);
  detail::SlotSource slots();
  bool flag() { return nanobind::cast<bool>(nanobind::bool_(next())); }

  /// Calls launch(instance) where the arrays are, with `angles` and `options` complete.
  template <class Launcher>
  void run(const Launcher& launch) {
    run_erased([&launch, this](const detail::Instance& on, Status* status) {
      if (steps_ >= 0) use_phase_steps(steps_, place_, angles);
      options.status = status;
      launch(on);
    });
  }

 private:
  nanobind::handle next();
  std::int64_t integer(const char* name);
  detail::Array optional(const char* name, bool is_written = false);
  detail::Array required(const char* name, bool is_written);
  void run_erased(const Launch& launch);

  const nanobind::args& arguments_;
  std::size_t next_ = 0;
  const char* first_name_ = nullptr;
  Place place_;
  std::int64_t steps_ = -1;
};

}  // namespace ropewalk::python
