#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "checks/checker.hpp"
#include "plan/plan.hpp"
#include "ropewalk/options.hpp"

namespace ropewalk::detail {

/// A tensor with the heads and the width of `operand`, and no steps yet.
Tensor tensor_shaped_like(const Checker& check, Argument operand);

/// Checks and plans the steps of one tensor, which are named in the order they happen.
class TensorBuilder {
 public:
  TensorBuilder(Checker& check, const Rotation& rotation, Argument operand, Tensor& tensor)
      : check_(check), rotation_(rotation), operand_(operand), tensor_(tensor) {}

  /// Uses the source's one head for each of `heads`.
  TensorBuilder& broadcast(std::int64_t heads);
  TensorBuilder& normalise(const char* name, const RmsNorm* norm);
  TensorBuilder& rotate(std::int64_t rotary_offset);
  TensorBuilder& scale_by_position(const std::optional<PositionScale>& scale);
  TensorBuilder& write(const char* name, const Output& target);
  TensorBuilder& write_if(bool store_k, const char* name, const Output& target);
  TensorBuilder& cache(const char* name, const PageLayout& pages);

  /// For an operand that is filled from the cache, not read.
  TensorBuilder& fill_from(const char* name, const PageLayout& pages);

 private:
  void require_shape_of_operand(Argument argument, std::int64_t heads, std::int64_t width) const;
  void use_encoding(Argument stored, const Scale& scale);
  void use_scale(const char* name, const Scale& scale);
  void use_pages(Argument pages, const PageLayout& layout);
  void use_groups(const char* name, const PageLayout& layout);
  StridedView<const void, 2> use_weights(Argument weights, const char* unit, bool across_heads);

  Checker& check_;
  const Rotation& rotation_;
  Argument operand_;
  Tensor& tensor_;
};

/// Turns the arguments of one operation into a plan, and launches it.
/// Everything that it is given must outlive it.
class Call {
 public:
  /// `first` sets the number of tokens and the element type for all the other operands.
  Call(const std::string& label, const Instance& on, Argument first);

  [[nodiscard]] const Checker& check() const { return check_; }
  [[nodiscard]] Checker& check() { return check_; }
  [[nodiscard]] const Plan& plan() const { return plan_; }

  void use_angles(const AngleSource& angles, const RopeOptions& options);
  void use_distances(const AngleSource& angles, const RopeOptions& options);
  void use_slots(const CacheLayout& cache, const SlotSource& slots);

  /// Adds a tensor that is read from `source`.
  TensorBuilder read(Argument source);

  /// Adds a tensor that goes from a cache to `target`.
  TensorBuilder fill(Argument target);

  /// Adds a tensor that goes from a cache back into it. `shape` has no memory.
  TensorBuilder rewrite(Argument shape);

  /// Keeps the place of a tensor that is left out.
  void add_nothing() { plan_.tensors[plan_.tensor_count++] = {}; }

  /// For an operation that may change tokens which are cached already.
  void may_rewrite_cache() { plan_.rewrites_cache = true; }

  void launch(Status* status, Overlap overlap);

 private:
  Tensor& add_tensor(Argument operand);

  Checker check_;
  Argument first_;
  Plan plan_;
};

/// `status` may be null.
void use_status(Plan& plan, Status* status);

inline const RmsNorm* if_given(const std::optional<RmsNorm>& norm) {
  return norm ? &*norm : nullptr;
}

}  // namespace ropewalk::detail
