#pragma once

#include <array>
#include <cstdint>

#include "plan/packs.hpp"
#include "plan/plan.hpp"

namespace ropewalk::detail {

/// The gradient of a norm's weight or bias. One without a target is not wanted.
struct WeightGradient {
  StridedView<void, 2> target;  ///< [heads, width]
  Type type = Type::none;
  bool is_shared = false;  ///< By all heads, so the target has one row.

  /// [rows, heads, width] in the type of the arithmetic. Each row adds up some of the tokens.
  void* partial_sums = nullptr;
  std::int64_t rows = 0;

  ROPEWALK_FUNCTION explicit operator bool() const { return target.data != nullptr; }
};

/// A checked backward pass through norms. For each of q and k, the plan has a tensor that takes
/// the gradient from its source to its target, and then one whose source is the norm's input.
/// The plan's angles already turn backwards.
struct Backward {
  static constexpr int kMaxParts = kMaxTensors / 2;

  Plan plan;
  Two<WeightGradient> weight_and_bias[kMaxParts];
  void* workspace = nullptr;
  std::int64_t workspace_bytes = 0;
  Divisor units[kMaxParts];  ///< In a head. This and the rest are set when the work is divided.
  std::int64_t slices = 0;   ///< Of the tokens on a CPU, each for its own thread.

  [[nodiscard]] ROPEWALK_FUNCTION int parts() const { return plan.tensor_count / 2; }
  [[nodiscard]] ROPEWALK_FUNCTION const Tensor& gradient(int part) const {
    return plan.tensors[2 * part];
  }
  [[nodiscard]] ROPEWALK_FUNCTION const Tensor& input(int part) const {
    return plan.tensors[2 * part + 1];
  }

  /// A vector is the heads of a token that are normalised together: one, or all.
  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t heads_in_a_vector(int part) const {
    return gradient(part).norm.across_heads ? gradient(part).heads : 1;
  }
  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t vectors(int part) const {
    const Tensor& tensor = gradient(part);
    return tensor.heads == 0 || tensor.head.width == 0 ? 0 : tensor.heads / heads_in_a_vector(part);
  }
};

/// The bytes of one row of all the partial sums.
std::int64_t bytes_of_a_row(const Backward& backward);

std::int64_t rows_that_fit(const Backward& backward);

/// Completes the plan with what follows from the pack.
void use_pack(Backward& backward, int pack, Alignment alignment);

/// Gives each part its rows in the workspace.
void place_partial_sums(Backward& backward,
                        const std::array<std::int64_t, Backward::kMaxParts>& rows);

}  // namespace ropewalk::detail
