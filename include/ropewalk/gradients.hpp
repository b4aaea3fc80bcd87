#pragma once

#include "ropewalk/detail/array.hpp"

namespace ropewalk {
namespace detail::opaque {

/// An optional member of a struct, which refers to a View without keeping it alive.
template <bool IsWritten>
class AnyView {
 public:
  AnyView() = default;

  template <class View, class = typename View::memory_space>
  AnyView(const View& view) : description_(ViewAdapter<View>::describe(view)) {
    static_assert(!IsWritten || ViewAdapter<View>::kIsWritable,
                  "ropewalk: an output must not be a View of const");
  }

 private:
  friend struct detail::Access;
  Array description_;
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
  detail::opaque::AnyView<true> workspace{};  ///< From make_workspace, if any gradient is given.
};

}  // namespace ropewalk
