#pragma once

#include "ropewalk/detail/allocations.hpp"
#include "ropewalk/detail/array.hpp"

namespace ropewalk {
namespace detail::opaque {

/// An optional member of a struct, which shares a View of any type.
template <bool IsWritten>
class AnyView {
 public:
  AnyView() = default;

  template <class View, class = typename View::memory_space>
  AnyView(const View& view)
      : description_(ViewAdapter<View>::describe(view)), allocations_(allocations_of(view)) {
    using Adapter = ViewAdapter<View>;
    static_assert(!IsWritten || Adapter::kIsWritable,
                  "ropewalk: an output must not be a View of const");
    static_assert(IsWritten || Adapter::kRank == 3 || Adapter::kIsBatch,
                  "ropewalk: a norm's input must have rank 3, or be a batch from bshd or bhsd");
  }

 private:
  friend struct detail::Access;
  Array description_;
  Allocations<1> allocations_;
};

}  // namespace detail::opaque

/// What the backward pass of one norm reads and writes. A gradient has the shape of the weight or
/// the bias, and any activation type. It is overwritten, and may be left out.
struct NormGradients {
  detail::opaque::AnyView<false> input{};  ///< q or k as the forward pass read it.
  detail::opaque::AnyView<true> weight{};
  detail::opaque::AnyView<true> bias{};
};

struct Gradients {
  NormGradients q_norm{};
  NormGradients k_norm{};
  detail::opaque::AnyView<true> workspace{};  ///< From make_workspace, for a weight or a bias.
};

}  // namespace ropewalk
