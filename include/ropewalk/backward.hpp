#pragma once

#include <string>

#include "ropewalk/angles.hpp"
#include "ropewalk/detail/entry_points.hpp"
#include "ropewalk/gradients.hpp"
#include "ropewalk/operands.hpp"
#include "ropewalk/options.hpp"

namespace ropewalk {

/// 16 MiB for the partial sums of weights' gradients. Calls that may run at once each need one.
template <class Exec>
Kokkos::View<double*, typename Exec::memory_space> make_workspace(const Exec& /*exec*/) {
  return Kokkos::View<double*, typename Exec::memory_space>(
      Kokkos::view_alloc(std::string("ropewalk::workspace"), Kokkos::WithoutInitializing),
      detail::kWorkspaceDoubles);
}

/// The backward pass of apply_rope with these angles and options. `dq` and `dk` are the gradients
/// of its results, and become those of its inputs: in place, or into(out, in).
template <class Exec, class Q, class K, class Space>
void apply_rope_backward(const Exec& exec, const Q& dq, const K& dk, const Angles<Space>& angles,
                         const RopeOptions& options = {}, const Gradients& gradients = {}) {
  const detail::InOut& k_in_out = detail::in_out_for<Exec>(dk);
  detail::apply_rope_backward(detail::instance_of(exec), detail::in_out_for<Exec>(dq), &k_in_out,
                              detail::description_for<Exec>(angles), options, gradients);
}

/// For q alone.
template <class Exec, class Q, class Space>
void apply_rope_backward(const Exec& exec, const Q& dq, const Angles<Space>& angles,
                         const RopeOptions& options = {}, const Gradients& gradients = {}) {
  detail::apply_rope_backward(detail::instance_of(exec), detail::in_out_for<Exec>(dq), nullptr,
                              detail::description_for<Exec>(angles), options, gradients);
}

}  // namespace ropewalk
