#pragma once

#include "ropewalk/detail/entry_points.hpp"
#include "ropewalk/detail/reference.hpp"
#include "ropewalk/formats.hpp"
#include "ropewalk/operands.hpp"

// Storage that chooses its own scales: for a cache's pages, or for an output.
namespace ropewalk {
namespace detail {

template <class Space, bool IsWritable, bool IsBatch>
class QuantisedViews : public opaque::Reference<Quantised, Space, 3> {};

/// Only into() takes it.
template <class Space, bool IsBatch>
struct QuantisedTarget {
  using memory_space = Space;
  QuantisedOutput output;
  Allocations<4> allocations;
};

}  // namespace detail

/// The storage of a GroupFormat. `elements` has bytes where a plain View has channels. `scales` is
/// [pages, page_size, heads, groups] in nhd_pages, [pages, heads, page_size, groups] in the others,
/// and [tokens, heads, groups] in into(). NVFP4's global scale is given as scaled(scales, global).
template <class Elements, class Scales>
auto quantised(const Elements& elements, const Scales& scales, const GroupFormat& format) {
  using OfElements = detail::ViewAdapter<Elements>;
  using OfScales = detail::OutputAdapter<Scales>;
  static_assert(OfElements::kIsBatch == OfScales::kIsBatch,
                "ropewalk: in a batch, name the order of both the elements and the scales");
  return detail::make_reference<detail::QuantisedViews<
      detail::CommonSpace<Elements, Scales>, OfElements::kIsWritable && OfScales::kIsWritable,
      OfElements::kIsBatch>>(
      detail::Quantised{detail::describe(elements), OfScales::output(scales), format}, elements,
      scales);
}

/// For an output whose stored scales are multiplied by factors(token, head) * multiplier, as in
/// DeepSeek's indexer. The elements stay as they would be.
template <class Elements, class Scales, class Factors>
auto quantised(const Elements& elements, const Scales& scales, const GroupFormat& format,
               const Factors& factors, double multiplier = 1) {
  constexpr bool is_batch = detail::ViewAdapter<Elements>::kIsBatch;
  static_assert(detail::ViewAdapter<Factors>::kIsBatch == is_batch,
                "ropewalk: in a batch, name the order of the factors too");
  detail::require_writable<detail::ViewAdapter<Elements>>();
  detail::require_writable<detail::OutputAdapter<Scales>>();
  const auto views = quantised(elements, scales, format);
  return detail::QuantisedTarget<detail::CommonSpace<Elements, Scales, Factors>, is_batch>{
      detail::output_layout(detail::Access::description(views), detail::describe(factors),
                            multiplier),
      detail::Allocations<4>::joined(detail::allocations_of(views),
                                     detail::allocations_of(factors))};
}

template <class Space, bool IsBatch, class Source>
detail::Into<detail::QuantisedTarget<Space, IsBatch>, Source> into(
    const detail::QuantisedTarget<Space, IsBatch>& target, const Source& source) {
  detail::require_heads<detail::ViewAdapter<Source>>();
  detail::require_activations<Source>();
  static_assert(detail::ViewAdapter<Source>::kIsBatch == IsBatch,
                "ropewalk: a batch needs an output that is one too; name its order");
  return {{detail::describe(source), {target.output.layout.array, {}}, target.output},
          detail::Allocations<5>::joined(target.allocations, detail::allocations_of(source))};
}

template <class Space, bool IsWritable, bool IsBatch, class Source>
auto into(const detail::QuantisedViews<Space, IsWritable, IsBatch>& target, const Source& source) {
  static_assert(IsWritable, "ropewalk: an output must not be a View of const");
  return into(
      detail::QuantisedTarget<Space, IsBatch>{
          detail::output_layout(detail::Access::description(target), {}, 1),
          detail::Allocations<4>::joined(detail::allocations_of(target))},
      source);
}

}  // namespace ropewalk
