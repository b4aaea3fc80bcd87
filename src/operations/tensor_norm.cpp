#include <algorithm>
#include <cmath>
#include <cstdint>

#include "checks/arrays.hpp"
#include "checks/tokens.hpp"
#include "operations/call.hpp"

namespace ropewalk::detail {

TensorBuilder& TensorBuilder::normalise(const char* name, const RmsNorm* norm) {
  if (norm == nullptr) return *this;
  if (!std::isfinite(norm->epsilon) || norm->epsilon < 0) {
    check_.refuse(name, " has epsilon ", norm->epsilon, "; it needs to be finite and at least 0");
  }
  if (!is_activation(operand_.array.type)) {
    check_.refuse(operand_.name, " has type ", name_of(operand_.array.type),
                  "; to be normalised it needs float16, bfloat16, float32 or float64");
  }
  if (norm->subtract_mean && norm->across_heads) {
    check_.refuse(name, " has subtract_mean, which needs a norm of each head, not across_heads");
  }
  const Array& weight = Access::description(norm->weight);
  const Array& bias = Access::description(norm->bias);
  if (norm->unit_offset && !weight.is_given()) {
    check_.refuse(name, " has unit_offset but no weight; it needs a weight to add 1 to");
  }
  if (weight.is_given() && bias.is_given()) {
    check_.require_type({"the bias", bias}, weight.type, "its norm's weight");
  }
  tensor_.norm = {.enabled = true,
                  .weight_is_float32 = weight.type == Type::float32 || bias.type == Type::float32,
                  .unit_offset = norm->unit_offset,
                  .subtract_mean = norm->subtract_mean,
                  .across_heads = norm->across_heads,
                  .after_rotation = norm->after_rotation,
                  .weight = use_weights({name, weight}, "weights", norm->across_heads),
                  .bias = use_weights({name, bias}, "biases", norm->across_heads),
                  .epsilon = norm->epsilon};
  if (Access::description(norm->sums).is_given() || norm->total_width != 0)
    use_given_sums(name, *norm);
  return *this;
}

void TensorBuilder::use_given_sums(const char* name, const RmsNorm& norm) {
  const Argument sums{"the View of sums", Access::description(norm.sums)};
  if (!sums.array.is_given()) check_.refuse(name, " has a total_width, which needs sums");
  if (!norm.across_heads || norm.after_rotation)
    check_.refuse(name, " has sums, which need across_heads and no after_rotation");
  const std::int64_t own = std::int64_t{tensor_.heads} * tensor_.head.width;
  if (norm.total_width < std::max<std::int64_t>(own, 1) ||
      (own > 0 && norm.total_width % tensor_.head.width != 0)) {
    check_.refuse(name, " has total_width ", norm.total_width, "; with sums it needs the channels ",
                  "of all ranks' heads, which are whole heads and at least this rank's ", own);
  }
  use_sums(sums);
  check_.reads(sums);
  tensor_.norm.total_width = norm.total_width;
}

TensorBuilder& TensorBuilder::sum_squares(Argument sums) {
  static const RmsNorm across{.across_heads = true};
  normalise(sums.name, &across);
  if (tensor_.heads == 0 || tensor_.head.width == 0)
    check_.refuse(operand_.name, " has no channels; it needs some to add up");
  use_sums(sums);
  check_.writes(sums);
  tensor_.norm.writes_sums = true;
  return *this;
}

void TensorBuilder::use_sums(Argument sums) {
  check_.require_rank(sums, 1, "[tokens], with a batch's sequences one after another");
  check_.require_extent(sums, 0, "tokens", tokens_in(operand_.array), operand_.name);
  check_.require_type(sums, operand_.array.type == Type::float64 ? Type::float64 : Type::float32,
                      "the norm's arithmetic");
  tensor_.norm.sums = strided_view_of<void, 1>(sums.array);
}

StridedView<const void, 2> TensorBuilder::use_weights(Argument weights, const char* unit,
                                                      bool across_heads) {
  const auto& [name, array] = weights;
  if (!array.is_given()) return {};
  const std::int64_t width = tensor_.head.width;
  auto view = strided_view_of<const void, 2>(array);
  if (array.rank == 2) {
    check_.require_extent(weights, 0, "heads", tensor_.heads, operand_.name);
    check_.require_extent(weights, 1, unit, width, operand_.name);
  } else {
    check_.require_rank(weights, 1, "[head_size], or rank 2: [heads, head_size]");
    check_.require_extent(weights, 0, unit, across_heads ? tensor_.heads * width : width,
                          operand_.name);
    if (across_heads) view.byte_strides[0] = width * view.byte_strides[1];
  }
  if (array.type != Type::float32 && array.type != operand_.array.type) {
    check_.refuse(name, " has type ", name_of(array.type),
                  "; it needs float32 or the type of the activations, ",
                  name_of(operand_.array.type));
  }
  check_.reads(weights);
  return view;
}

TensorBuilder& TensorBuilder::scale_by_position(const std::optional<PositionScale>& scale) {
  if (!scale) return *this;
  const auto& [beta, interval, offset] = *scale;
  if (!std::isfinite(static_cast<float>(beta)) || offset < 0 || offset >= interval ||
      interval > UINT32_MAX) {
    check_.refuse("position_scale has beta ", beta, ", interval ", interval, " and offset ", offset,
                  "; it needs a finite beta, and 0 <= offset < interval < 2^32");
  }
  const bool has_rows = rotation_.cos.data != nullptr && rotation_.adapters.data != nullptr;
  if (!rotation_.has_positions || has_rows) {
    check_.refuse("position_scale needs the tokens' positions, which token_angles and a table ",
                  "with adapters do not give; use computed_angles");
  }
  tensor_.position_factor = {beta, static_cast<std::uint32_t>(interval),
                             static_cast<std::uint32_t>(offset)};
  return *this;
}

}  // namespace ropewalk::detail
