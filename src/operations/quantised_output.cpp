// An output that chooses its scales, as a cache in which each sequence is a page.
#include <algorithm>
#include <cmath>
#include <cstdint>

#include "checks/arrays.hpp"
#include "checks/tokens.hpp"
#include "operations/cache_layouts.hpp"
#include "operations/call.hpp"

namespace ropewalk::detail {
namespace {

constexpr const char* kQuantised = "ropewalk::quantised";

/// Tokens that are no batch are one sequence.
Array in_sequences(Array array, bool is_batch) {
  if (is_batch) return array;
  for (auto* axes : {&array.extent, &array.stride}) std::shift_right(axes->begin(), axes->end(), 1);
  array.extent[0] = 1;
  ++array.rank;
  return array;
}

/// The scales and the factors have the elements' tokens and heads.
void require_like(Argument argument, const Array& elements) {
  const auto& [name, array] = argument;
  if (array.rank != elements.rank && (is_batch(elements) || array.rank != 2)) {
    refuse(kQuantised, name, " have rank ", array.rank, "; they need ",
           is_batch(elements) ? "4, as the batch has" : "[tokens, heads], or one more axis");
  }
  for (int axis = 0; axis <= head_axis(elements); ++axis) {
    if (array.extent[axis] == elements.extent[axis]) continue;
    refuse(kQuantised, name, " are for ", array.extent[axis],
           axis == head_axis(elements) ? " heads" : " tokens or sequences", "; the elements have ",
           elements.extent[axis]);
  }
}

Array factors_of(const Quantised& output, const Array& factors, double multiplier) {
  if (!factors.is_given()) {
    if (multiplier != 1) refuse(kQuantised, "there is a multiplier, which needs factors");
    return {};
  }
  if (output.format.scale != ScaleFormat::float32)
    refuse(kQuantised, "there are factors, which need a format whose scales are float32");
  if (!std::isfinite(static_cast<float>(multiplier)))
    refuse(kQuantised, "the multiplier is ", multiplier, "; as a float32 it needs to be finite");
  require_like({"the factors", factors}, output.elements);
  Array for_each_head = in_sequences(factors, is_batch(output.elements));
  if (for_each_head.rank == 4 && for_each_head.extent[3] != 1)
    refuse(kQuantised, "a head has ", for_each_head.extent[3], " factors; it needs 1");
  for_each_head.rank = 3;
  return for_each_head;
}

}  // namespace

QuantisedOutput output_layout(const Quantised& output, const Array& factors, double multiplier) {
  const auto& [elements, scales, format] = output;
  if (elements.rank != 3 && !is_batch(elements)) {
    refuse(kQuantised, "an output's elements have rank ", elements.rank,
           "; they need [tokens, heads, bytes], or a batch");
  }
  if (format.swizzled) refuse(kQuantised, "the format is swizzled, which only pages can be");
  require_like({"the scales", scales.array}, elements);
  const Quantised pages{in_sequences(elements, is_batch(elements)),
                        {in_sequences(scales.array, is_batch(elements)), scales.scale},
                        format};
  return {grouped_layout(kQuantised, PageOrder::nhd, pages),
          factors_of(output, factors, multiplier), multiplier};
}

void TensorBuilder::use_quantised_target(const char* name, const QuantisedOutput& output) {
  const auto& [layout, factors, multiplier] = output;
  const Array& source = operand_.array;
  const std::int64_t sequences = is_batch(source) ? source.extent[0] : 1;
  const std::int64_t length = source.extent[head_axis(source) - 1];
  check_.require_extent({name, layout.array}, 0, "sequences", sequences, operand_.name);
  check_.require_extent({name, layout.array}, 1, "tokens", length, operand_.name);
  cache(name, layout);
  if (factors.is_given()) {
    if (factors.type != Type::float32)
      check_.require_type({"a factor that is not float32", factors}, source.type, operand_.name);
    check_.reads({"the View of factors", factors});
  }
  tensor_.target_in_pages = {true, factors.type == Type::float32, static_cast<float>(multiplier),
                             Divisor(static_cast<std::uint32_t>(std::max<std::int64_t>(length, 1))),
                             strided_view_of<const void, 3>(factors)};
}

}  // namespace ropewalk::detail
