#pragma once

#include "ropewalk/detail/entry_points.hpp"
#include "ropewalk/operands.hpp"
#include "ropewalk/options.hpp"

namespace ropewalk {

/// Normalises each head of q and k in one launch.
/// Each is [tokens, heads, width] or a batch, in place, or into(out, in).
template <class Exec, class Q, class K>
void apply_rms_norm(const Exec& exec, const Q& q, const K& k, const RmsNorm& q_norm,
                    const RmsNorm& k_norm, const LaunchOptions& options = {}) {
  const detail::InOut& k_in_out = detail::in_out_for<Exec>(k);
  detail::apply_rms_norm(detail::instance_of(exec), detail::in_out_for<Exec>(q), q_norm, &k_in_out,
                         &k_norm, options);
}

/// Normalises each head of q alone.
template <class Exec, class Q>
void apply_rms_norm(const Exec& exec, const Q& q, const RmsNorm& q_norm,
                    const LaunchOptions& options = {}) {
  detail::apply_rms_norm(detail::instance_of(exec), detail::in_out_for<Exec>(q), q_norm, nullptr,
                         nullptr, options);
}

}  // namespace ropewalk
