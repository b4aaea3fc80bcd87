#include "plan/backward.hpp"

#include <cstdint>
#include <optional>
#include <string>

#include "checks/arrays.hpp"
#include "checks/tokens.hpp"
#include "operations/call.hpp"
#include "ropewalk/detail/entry_points.hpp"
#include "runtime/launch.hpp"

namespace ropewalk::detail {
namespace {

// With a weight and a bias for each, in double, one row of partial sums then fills the workspace.
constexpr std::int64_t kMostChannelsWithNorms = kWorkspaceDoubles / 2;

struct PartNames {
  const char* gradient;
  const char* output;
  const char* norm;
  const char* input;
  const char* weight;
  const char* bias;
};

constexpr PartNames kOfQ{"dq",
                         "dq's output",
                         "q_norm",
                         "q_norm's input",
                         "the gradient of q_norm's weight",
                         "the gradient of q_norm's bias"};
constexpr PartNames kOfK{"dk",
                         "dk's output",
                         "k_norm",
                         "k_norm's input",
                         "the gradient of k_norm's weight",
                         "the gradient of k_norm's bias"};

bool has_any(const NormGradients& gradients) {
  return Access::description(gradients.input).is_given() ||
         Access::description(gradients.weight).is_given() ||
         Access::description(gradients.bias).is_given();
}

WeightGradient use_gradient(Checker& check, Argument gradient, const Array& weights,
                            const Tensor& tensor) {
  const auto& [name, array] = gradient;
  if (!array.is_given()) return {};
  if (!weights.is_given()) check.refuse(name, " is given, but the norm has no such member");
  check.require_rank(gradient, weights.rank, "the shape of what it belongs to");
  for (int axis = 0; axis < array.rank; ++axis) {
    check.require_extent(gradient, axis, "elements along an axis", weights.extent[axis],
                         "the norm's");
  }
  if (!is_activation(array.type)) {
    check.refuse(name, " has type ", name_of(array.type),
                 "; it needs float16, bfloat16, float32 or float64");
  }
  check.writes(gradient);
  if (is_empty(array)) return {};
  auto target = strided_view_of<void, 2>(array);
  const bool is_flat = array.rank == 1 && tensor.norm.across_heads;
  if (is_flat) target.byte_strides[0] = tensor.head.width * target.byte_strides[1];
  return {target, array.type, array.rank == 1 && !is_flat};
}

/// Adds the part's tensors to the call: both of them if `with_input`.
Two<WeightGradient> use_part(Call& call, const PartNames& names, const InOut& in_out,
                             const std::optional<RmsNorm>& norm, const NormGradients& gradients,
                             std::int64_t rotary_offset, bool with_input) {
  Checker& check = call.check();
  check.require_type({names.output, in_out.target.array}, in_out.source.type, names.gradient);
  if (norm && Access::description(norm->sums).is_given())
    check.refuse(names.norm, " has sums; a backward pass needs all the heads on one rank");
  call.read({names.gradient, in_out.source})
      .normalise(names.norm, if_given(norm))
      .rotate(rotary_offset)
      .write(names.output, in_out.target);
  const Tensor& tensor = tensors_of(call.plan()).back();
  if (!norm) {
    if (has_any(gradients))
      check.refuse(names.norm, " is not set, so it takes no input or gradient");
    if (with_input) call.add_nothing();
    return {};
  }
  const Argument input{names.input, Access::description(gradients.input)};
  if (!input.array.is_given()) check.refuse(names.norm, " is set, which needs the norm's input");
  call.read(input);
  check.require_extent(input, head_axis(input.array), "heads", tensor.heads, names.gradient);
  check.require_extent(input, channel_axis(input.array), "channels", tensor.head.width,
                       names.gradient);
  return {use_gradient(check, {names.weight, Access::description(gradients.weight)},
                       Access::description(norm->weight), tensor),
          use_gradient(check, {names.bias, Access::description(gradients.bias)},
                       Access::description(norm->bias), tensor)};
}

void use_workspace(Checker& check, const Array& workspace, Backward& backward) {
  const std::int64_t needed = bytes_of_a_row(backward);
  if (needed == 0) return;
  backward.workspace = workspace.data;
  backward.workspace_bytes = workspace.extent[0] * size_of(workspace.type);
  const bool is_aligned = reinterpret_cast<std::intptr_t>(workspace.data) % 16 == 0;
  if (workspace.rank != 1 || workspace.stride[0] != 1 || !is_aligned ||
      backward.workspace_bytes < needed) {
    check.refuse("the gradient of a weight or a bias needs a workspace from make_workspace");
  }
  check.writes({"the workspace", workspace});
}

}  // namespace

void apply_rope_backward(const Instance& on, const InOut& dq, const InOut* dk,
                         const AngleSource& angles, const RopeOptions& options,
                         const Gradients& gradients) {
  static const std::string label = "ropewalk::apply_rope_backward";
  Call call(label, on, {"dq", dq.source});
  Checker& check = call.check();
  if (!options.store_k || options.v_norm || options.position_scale) {
    check.refuse("store_k, v_norm or position_scale is set; a backward pass takes none of them");
  }
  if (!options.rotate_q || options.hadamard != 0)
    check.refuse("rotate_q or hadamard is set; a backward pass takes neither");
  if (dk == nullptr && (options.k_norm || has_any(gradients.k_norm))) {
    check.refuse("k_norm is set, which needs a dk");
  }
  RopeOptions backwards = options;
  backwards.inverse = !options.inverse;
  call.use_angles(angles, backwards);

  const bool has_norms = options.q_norm || options.k_norm;
  Backward backward;
  backward.weight_and_bias[0] =
      use_part(call, kOfQ, dq, options.q_norm, gradients.q_norm, options.rotary_offset, has_norms);
  if (dk != nullptr) {
    backward.weight_and_bias[1] = use_part(call, kOfK, *dk, options.k_norm, gradients.k_norm,
                                           options.rotary_offset, has_norms);
  }
  if (!has_norms) return call.launch(options.status, options.overlap);

  check.require_known(options.overlap);
  backward.plan = call.plan();
  backward.plan.overlap = options.overlap;
  std::int64_t channels = 0;
  for (int part = 0; part < backward.parts(); ++part) {
    channels += std::int64_t{backward.gradient(part).heads} * backward.gradient(part).head.width;
  }
  if (channels > kMostChannelsWithNorms) {
    check.refuse("a token has ", channels, " channels; with norms it needs at most ",
                 kMostChannelsWithNorms);
  }
  use_workspace(check, Access::description(gradients.workspace), backward);
  use_status(backward.plan, options.status);
  launch(on, label, backward);
}

}  // namespace ropewalk::detail
