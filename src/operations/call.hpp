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
  /// In place of every other step.
  TensorBuilder& sum_squares(Argument sums);
  TensorBuilder& rotate(std::int64_t rotary_offset);
  /// A block of 0 leaves it out. A tensor that has a cache takes the cache's.
  TensorBuilder& transform(std::int64_t block);
  TensorBuilder& scale_by_position(const std::optional<PositionScale>& scale);
  TensorBuilder& write(const char* name, const Output& target);
  /// Does nothing if there is no target.
  TensorBuilder& write(const char* name, const InOut& in_out);
  TensorBuilder& write_if(bool store_k, const char* name, const InOut& in_out);
  TensorBuilder& cache(const char* name, const PageLayout& pages);

  /// For an operand that is filled from the cache, not read.
  TensorBuilder& fill_from(const char* name, const PageLayout& pages);

 private:
  void require_shape_of_operand(Argument argument, std::int64_t heads, std::int64_t width) const;
  void use_encoding(Argument stored, const Scale& scale);
  void use_scale(const char* name, const Scale& scale);
  void use_pages(Argument pages, const PageLayout& layout);
  void use_groups(const char* name, const PageLayout& layout);
  void use_quantised_target(const char* name, const QuantisedOutput& output);
  void use_given_sums(const char* name, const RmsNorm& norm);
  void use_sums(Argument sums);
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

  /// Adds q with all its steps. If it rotates, it has the transform of the keys, `hadamard`.
  void add_queries(const InOut& q, const RopeOptions& options, std::int64_t hadamard);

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

/// Refuses a block that is neither 0 nor fit for heads of `width`.
void require_hadamard(const std::string& operation, std::int64_t block, std::int64_t width);

/// The keys' transform belongs to the cache, so `options` can only repeat it.
void require_same_hadamard(const Checker& check, const RopeOptions& options,
                           const CacheLayout& cache);

inline const RmsNorm* if_given(const std::optional<RmsNorm>& norm) {
  return norm ? &*norm : nullptr;
}

}  // namespace ropewalk::detail
