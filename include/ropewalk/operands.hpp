#pragma once

#include "ropewalk/detail/reference.hpp"
#include "ropewalk/detail/view_adapter.hpp"

namespace ropewalk {
namespace detail {

template <class View, class ScaleView>
class Scaled : public opaque::Reference<Output, CommonSpace<View, ScaleView>, 2> {
  static_assert(is_fp8(kTypeOf<View>), "ropewalk: only fp8 Views take a scale");
};

template <class Target, class Source>
struct Into {
  using memory_space = CommonSpace<Target, Source>;
  InOut in_out;
  Allocations<5> allocations;
};

/// Lets a View and a scaled View stand in the same places.
template <class View>
struct OutputAdapter : ViewAdapter<View> {
  static Output output(const View& view) { return {describe(view), {}}; }
};

template <class View, class ScaleView>
struct OutputAdapter<Scaled<View, ScaleView>> : ViewAdapter<View> {
  static Output output(const Scaled<View, ScaleView>& scaled) {
    return Access::description(scaled);
  }
};

template <class Target>
inline constexpr bool kIsScaled = false;

template <class View, class ScaleView>
inline constexpr bool kIsScaled<Scaled<View, ScaleView>> = true;

template <class Adapter>
constexpr void require_heads() {
  static_assert(Adapter::kRank == 3 || Adapter::kIsBatch,
                "ropewalk: operands must have rank 3: [tokens, heads, width]; for a batch, name "
                "its order with bshd or bhsd");
}

template <class Adapter>
constexpr void require_writable() {
  static_assert(Adapter::kIsWritable, "ropewalk: an output must not be a View of const");
}

template <class View>
constexpr void require_activations() {
  static_assert(is_activation(kTypeOf<View>),
                "ropewalk: activations must be float16, bfloat16, float or double");
}

template <class Exec, class View>
Array input_for(const View& view) {
  require_heads<ViewAdapter<View>>();
  require_accessible<Exec, View>();
  return describe(view);
}

template <class Exec, class Target>
Output output_for(const Target& target) {
  require_heads<OutputAdapter<Target>>();
  require_writable<OutputAdapter<Target>>();
  require_accessible<Exec, Target>();
  return OutputAdapter<Target>::output(target);
}

template <class Exec, class View>
InOut in_out_for(const View& view) {
  require_activations<View>();
  return {describe(view), output_for<Exec>(view)};
}

template <class Exec, class Target, class Source>
const InOut& in_out_for(const Into<Target, Source>& into) {
  require_accessible<Exec, Into<Target, Source>>();
  return into.in_out;
}

/// v is only read, unless it is given as into(out, in).
template <class Exec, class View>
InOut values_for(const View& view) {
  return {input_for<Exec>(view)};
}

template <class Exec, class Target, class Source>
const InOut& values_for(const Into<Target, Source>& into) {
  return in_out_for<Exec>(into);
}

}  // namespace detail

/// Gives an fp8 View its scale: a byte holds saturate(value / scale).
/// `scale` is a float View with one element, or with one for each head.
template <class View, class ScaleView, class = typename ScaleView::memory_space>
detail::Scaled<View, ScaleView> scaled(const View& view, const ScaleView& scale) {
  static_assert(
      detail::kTypeOf<ScaleView> == detail::Type::float32 && detail::kRankOf<ScaleView> <= 1,
      "ropewalk: a scale must be a float View of rank 0 or 1");
  return detail::make_reference<detail::Scaled<View, ScaleView>>(
      detail::Output{detail::describe(view), {detail::describe(scale), {}}}, view, scale);
}

/// The same with one number, which a captured graph keeps as it was at the capture.
template <class View>
detail::Scaled<View, View> scaled(const View& view, double scale) {
  return detail::make_reference<detail::Scaled<View, View>>(
      detail::Output{detail::describe(view), {{}, scale}}, view);
}

/// Stands where a call would work in place: it reads `source` and writes `target`.
/// The target has the source's type, or is fp8.
template <class Target, class Source>
detail::Into<Target, Source> into(const Target& target, const Source& source) {
  detail::require_heads<detail::ViewAdapter<Source>>();
  detail::require_activations<Source>();
  detail::require_heads<detail::OutputAdapter<Target>>();
  detail::require_writable<detail::OutputAdapter<Target>>();
  return {{detail::describe(source), detail::OutputAdapter<Target>::output(target)},
          detail::Allocations<5>::joined(detail::allocations_of(target),
                                         detail::allocations_of(source))};
}

}  // namespace ropewalk
