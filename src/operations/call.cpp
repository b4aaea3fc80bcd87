#include "operations/call.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "checks/arrays.hpp"
#include "checks/indices.hpp"
#include "checks/rotation.hpp"
#include "checks/tokens.hpp"
#include "runtime/launch.hpp"

namespace ropewalk::detail {
namespace {

std::int64_t pitch_of(const Array& heads) {
  std::int64_t least = 0;
  for (int axis = 0; axis < heads.rank - 1; ++axis) {
    const std::int64_t stride = heads.extent[axis] > 1 ? std::abs(heads.stride[axis]) : 0;
    if (stride != 0 && (least == 0 || stride < least)) least = stride;
  }
  return least;
}

// Heads and channels are counted in 32 bits, with room to round up.
constexpr std::int64_t kMaxExtent = std::int64_t{1} << 30;

std::uint32_t checked_extent(const Checker& check, const char* name, std::int64_t extent,
                             const char* unit) {
  if (extent > kMaxExtent) {
    check.refuse(name, " has ", extent, " ", unit, "; it needs at most ", kMaxExtent);
  }
  return static_cast<std::uint32_t>(extent);
}

bool is_usable(float scale) { return std::isfinite(scale) && scale != 0; }

/// `activations` must have the tokens of `like`.
void set_view(StridedView<void, 3>& view, SequenceGap& gap, const Checker& check, Argument like,
              Argument activations) {
  const TokenStrides strides = strides_of_activations(check, like, activations);
  view = strided_view_of<void, 3>(activations.array);
  view.byte_strides[0] = strides.bytes;
  gap = strides.gap;
}

/// When nothing but the rotation changes a row in place, the other channels need no visit.
void trim_to_rotary(const Plan& plan, Tensor& tensor) {
  const auto trim = [&](auto& view, int channel_axis) {
    view = view.displaced(tensor.head.rotary_offset, view.byte_strides[channel_axis]);
    tensor.head = {tensor.head.rotary_dim, tensor.head.rotary_dim, 0};
  };
  if (tensor.target_has_rest && !tensor.has_cache()) {
    trim(tensor.source, 2);
    tensor.target.data = tensor.source.data;
  } else if (plan.rotation.shifts && !tensor.is_extended() &&
             (tensor.head.rotary_offset == 0 || tensor.cache.chunks.byte_stride == 0)) {
    trim(tensor.cache.first_chunk, 3);
  }
}

void require_narrow_heads(const Checker& check, const Plan& plan) {
  const auto tensors = tensors_of(plan);
  if (!plan.rotation.shifts && std::ranges::none_of(tensors, &Tensor::is_extended)) return;
  for (const Tensor& tensor : tensors) {
    if (tensor.head.width <= kWidestExtendedHead) continue;
    check.refuse(
        "a head has ", tensor.head.width, " channels; with a GroupFormat, a shift, ",
        "the Hadamard transform, position_scale or a norm that is not plain, it needs at most ",
        kWidestExtendedHead);
  }
}

/// A GPU's scales cannot be seen from here, and a 0 among them makes NaNs.
void require_usable_scales(const Checker& check, const Tensor& tensor) {
  const auto& scales = tensor.encoding.scales;
  if (scales.data == nullptr || check.instance().backend == Backend::device) return;
  for (std::uint32_t head = 0; head < tensor.heads; ++head) {
    const float scale = *scales.from(head).data;
    if (is_usable(scale)) continue;
    check.refuse("the scale of head ", head, " is ", scale, "; it needs to be finite and not 0");
  }
}

}  // namespace

Tensor tensor_shaped_like(const Checker& check, Argument operand) {
  Tensor tensor;
  tensor.heads =
      checked_extent(check, operand.name, operand.array.extent[head_axis(operand.array)], "heads");
  tensor.head.width = checked_extent(check, operand.name,
                                     operand.array.extent[channel_axis(operand.array)], "channels");
  return tensor;
}

TensorBuilder& TensorBuilder::broadcast(std::int64_t heads) {
  if (tensor_.heads != 1) {
    check_.refuse(operand_.name, " has ", tensor_.heads, " heads; it needs 1, which all share");
  }
  tensor_.heads = checked_extent(check_, operand_.name, heads, "heads");
  return *this;
}

TensorBuilder& TensorBuilder::rotate(std::int64_t rotary_offset) {
  if (!rotation_.enabled) return *this;
  const std::int64_t rotary_dim = 2 * std::int64_t{rotation_.pairs};
  if (rotary_offset < 0) {
    check_.refuse("rotary_offset is ", rotary_offset, "; it needs to be at least 0");
  }
  if (!rotation_.model.suits(tensor_.head.width, pitch_of(operand_.array), rotary_dim,
                             rotary_offset)) {
    check_.refuse(operand_.name, " has heads of ", tensor_.head.width, "; this model's have ",
                  rotation_.model.head_size,
                  tensor_.head.width > rotation_.model.head_size
                      ? ". If those are their last channels, rotary_offset needs to say so"
                      : "");
  }
  if (rotary_offset > tensor_.head.width - rotary_dim) {
    check_.refuse(operand_.name, " has ", tensor_.head.width,
                  " channels; it needs the rotary width, ", rotary_dim, ", plus rotary_offset, ",
                  rotary_offset);
  }
  tensor_.head.rotary_offset = static_cast<std::uint32_t>(rotary_offset);
  tensor_.head.rotary_dim = static_cast<std::uint32_t>(rotary_dim);
  return *this;
}

TensorBuilder& TensorBuilder::write(const char* name, const Output& target) {
  const bool is_in_place = is_same(target.array, operand_.array);
  const Argument argument{is_in_place ? operand_.name : name, target.array};
  set_view(tensor_.target, tensor_.target_gap, check_, operand_, argument);
  require_shape_of_operand(argument, target.array.extent[head_axis(target.array)],
                           target.array.extent[channel_axis(target.array)]);
  use_encoding(argument, target.scale);
  check_.writes(argument, is_in_place ? &operand_.array : nullptr);
  tensor_.target_has_rest = is_in_place && tensor_.head.rotary_dim != 0 && !tensor_.norm.enabled &&
                            !tensor_.is_extended();
  return *this;
}

TensorBuilder& TensorBuilder::write(const char* name, const InOut& in_out) {
  if (in_out.quantised) {
    use_quantised_target(name, *in_out.quantised);
  } else if (in_out.target.array.is_given()) {
    write(name, in_out.target);
  }
  return *this;
}

TensorBuilder& TensorBuilder::write_if(bool store_k, const char* name, const InOut& in_out) {
  if (store_k) return write(name, in_out);
  if (!is_same(in_out.target.array, operand_.array)) {
    check_.refuse("store_k is false, so nothing would be written to ", name);
  }
  return *this;
}

void TensorBuilder::require_shape_of_operand(Argument argument, std::int64_t heads,
                                             std::int64_t width) const {
  if (heads == tensor_.heads && width == tensor_.head.width) return;
  check_.refuse(argument.name, " has ", heads, " heads of ", width, " channels; it needs ",
                tensor_.heads, " of ", tensor_.head.width, " to match ", operand_.name);
}

void TensorBuilder::use_encoding(Argument stored, const Scale& scale) {
  if (stored.array.type == Type::bits8 && is_activation(operand_.array.type)) {
    check_.refuse(stored.name, " holds plain bytes; to quantise ", operand_.name,
                  ", view them as float8_e4m3 or another fp8 type");
  }
  if (!is_fp8(stored.array.type) || !is_activation(operand_.array.type)) {
    check_.require_type(stored, operand_.array.type, operand_.name);
    if (!scale.is_given()) return;
    check_.refuse(stored.name, " has a scale, but ", operand_.name, " has its type, ",
                  name_of(stored.array.type), ", and is only copied");
  }
  tensor_.encoding.format = stored.array.type;
  use_scale(stored.name, scale);
}

void TensorBuilder::use_scale(const char* name, const Scale& scale) {
  const auto& [array, number] = scale;
  if (number) {
    tensor_.encoding.scale = static_cast<float>(*number);
    if (is_usable(tensor_.encoding.scale)) return;
    check_.refuse("the scale of ", name, " is ", *number,
                  "; as a float32 it needs to be finite and not 0");
  }
  if (!array.is_given()) return;
  const std::int64_t count = array.rank == 0 ? 1 : array.extent[0];
  if (array.type != Type::float32 || array.rank > 1 || (count != 1 && count != tensor_.heads)) {
    check_.refuse("the scale of ", name, " has ", count, " of ", name_of(array.type), " in rank ",
                  array.rank, "; it needs 1 or ", tensor_.heads, " of float32 in rank 0 or 1");
  }
  check_.reads({"a scale", array});
  tensor_.encoding.scales = strided_view_of<float, 1>(array);
}

Call::Call(const std::string& label, const Instance& on, Argument first)
    : check_(label, on), first_(first) {
  strides_of_activations(check_, first, first);
  plan_.tokens = tokens_in(first.array);
  if (is_batch(first.array)) plan_.sequence_length = first.array.extent[1];
  plan_.type = first.array.type;
}

void Call::use_angles(const AngleSource& angles, const RopeOptions& options) {
  plan_rotation(check_, first_, angles, options, plan_.rotation);
}

void Call::use_distances(const AngleSource& angles, const RopeOptions& options) {
  use_angles(angles, options);
  plan_.rotation.shifts = true;
}

void Call::use_slots(const CacheLayout& cache, const SlotSource& slots) {
  plan_addressing(check_, first_, cache, slots, plan_.addressing);
  plan_.addressing.shares_sequences = plan_.addressing.ragged == plan_.rotation.ragged;
}

Tensor& Call::add_tensor(Argument operand) {
  check_.require_type(operand, plan_.type, first_.name);
  return plan_.tensors[plan_.tensor_count++] = tensor_shaped_like(check_, operand);
}

TensorBuilder Call::read(Argument source) {
  Tensor& tensor = add_tensor(source);
  set_view(tensor.source, tensor.source_gap, check_, first_, source);
  check_.reads(source);
  return {check_, plan_.rotation, source, tensor};
}

TensorBuilder Call::fill(Argument target) {
  Tensor& tensor = add_tensor(target);
  set_view(tensor.target, tensor.target_gap, check_, first_, target);
  check_.writes(target);
  plan_.gathers = true;
  return {check_, plan_.rotation, target, tensor};
}

TensorBuilder Call::rewrite(Argument shape) {
  return {check_, plan_.rotation, shape, add_tensor(shape)};
}

void Call::add_queries(const InOut& q, const RopeOptions& options, std::int64_t hadamard) {
  TensorBuilder queries = read({"q", q.source});
  queries.normalise("q_norm", if_given(options.q_norm));
  if (options.rotate_q) queries.rotate(options.rotary_offset).transform(hadamard);
  queries.scale_by_position(options.position_scale).write("q's output", q);
}

void use_status(Plan& plan, Status* status) {
  if (status == nullptr) return;
  plan.status = Access::record(*status);
  plan.fills_with_nan = Access::fills_with_nan(*status);
}

void Call::launch(Status* status, Overlap overlap) {
  check_.require_known(overlap);
  plan_.overlap = overlap;
  require_narrow_heads(check_, plan_);
  if (plan_.tokens == 0 || (plan_.rotation.shifts && !plan_.rotation.enabled)) return;
  int kept = 0;
  for (int i = 0; i < plan_.tensor_count; ++i) {
    Tensor& tensor = plan_.tensors[i];
    if (tensor.heads == 0 || tensor.head.width == 0) continue;
    require_usable_scales(check_, tensor);
    trim_to_rotary(plan_, tensor);
    if (kept != i) plan_.tensors[kept] = tensor;
    ++kept;
  }
  plan_.tensor_count = kept;
  if (kept == 0) return;
  use_status(plan_, status);
  detail::launch(check_.instance(), check_.operation(), plan_);
}

}  // namespace ropewalk::detail
