#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "plan/checker.hpp"
#include "plan/plan.hpp"
#include "ropewalk/options.hpp"

namespace ropewalk::detail {

/// Checks and plans the steps of one stream, which are named in the order they happen.
class StreamSteps {
 public:
  StreamSteps(Checker& check, const Rotation& rotation, Argument operand, Stream& stream)
      : check_(check), rotation_(rotation), operand_(operand), stream_(stream) {}

  /// Uses the source's one head for each of `heads`.
  StreamSteps& broadcast(std::int64_t heads);
  StreamSteps& normalise(const char* name, const RmsNorm* norm);
  StreamSteps& rotate(std::int64_t rotary_offset);
  StreamSteps& write(const char* name, const Output& target);
  StreamSteps& write_if(bool store_k, const char* name, const Output& target);
  StreamSteps& cache(const char* name, const PageLayout& pages);

  /// For an operand that is filled from the cache, not read.
  StreamSteps& fill_from(const char* name, const PageLayout& pages);

 private:
  void require_shape_of_operand(Argument argument, std::int64_t heads, std::int64_t width) const;
  void use_encoding(Argument stored, const Array& scale);
  void use_pages(Argument pages, const PageLayout& layout);

  Checker& check_;
  const Rotation& rotation_;
  Argument operand_;
  Stream& stream_;
};

/// Turns the arguments of one operation into a plan, and launches it.
/// Everything that it is given must outlive it.
class Call {
 public:
  /// `first` sets the number of tokens and the element type for all the other operands.
  Call(const std::string& label, const Instance& on, Argument first);

  [[nodiscard]] const Checker& check() const { return check_; }

  void use_angles(const AngleSource& angles, const RopeOptions& options);
  void use_slots(const CacheLayout& cache, const SlotSource& slots);

  /// Starts a stream that reads `source`.
  StreamSteps read(Argument source);

  /// Starts a stream that fills `target` from a cache.
  StreamSteps fill(Argument target);

  void launch(Status* status);

 private:
  Stream& add_stream(Argument operand);

  Checker check_;
  Argument first_;
  Plan plan_;
};

inline const RmsNorm* if_given(const std::optional<RmsNorm>& norm) {
  return norm ? &*norm : nullptr;
}

}  // namespace ropewalk::detail
