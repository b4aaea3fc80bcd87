#pragma once

#include <cstdint>

#include "ropewalk/detail/entry_points.hpp"
#include "ropewalk/operands.hpp"
#include "ropewalk/options.hpp"
#include "ropewalk/paged_cache.hpp"

// The Hadamard transform spreads a head's outliers over a block of its channels, so that quantising
// loses less. It keeps the product of q and k, and is its own inverse. A block is a power of two,
// up to 512, that divides the head's width.
namespace ropewalk {

/// Transforms each head of x, which is [tokens, heads, width] or a batch, in place or into(out,
/// in).
template <class Exec, class X>
void apply_hadamard(const Exec& exec, const X& x, std::int64_t block,
                    const LaunchOptions& options = {}) {
  detail::apply_hadamard(detail::instance_of(exec), detail::in_out_for<Exec>(x), block, options);
}

/// The same memory, as a cache that holds transformed keys, and values if `value_block` is not 0.
/// Writes make the transform, and gathers and shifts undo it. A fused call gives it to q as well.
template <class Space, bool IsWritable>
auto with_hadamard(const PagedCache<Space, IsWritable>& cache, std::int64_t key_block,
                   std::int64_t value_block = 0) {
  return detail::make_reference<PagedCache<Space, IsWritable>>(
      detail::with_hadamard(detail::Access::description(cache), key_block, value_block), cache);
}

}  // namespace ropewalk
