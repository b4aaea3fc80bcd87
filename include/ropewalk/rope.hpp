#pragma once

#include "ropewalk/angles.hpp"
#include "ropewalk/detail/entry_points.hpp"
#include "ropewalk/operands.hpp"
#include "ropewalk/options.hpp"

namespace ropewalk {

/// Rotates q and k in one launch. Each is [tokens, heads, width] or a batch.
/// It is changed in place, unless it is given as into(out, in).
template <class Exec, class Q, class K, class Space>
void apply_rope(const Exec& exec, const Q& q, const K& k, const Angles<Space>& angles,
                const RopeOptions& options = {}) {
  const detail::InOut& k_in_out = detail::in_out_for<Exec>(k);
  detail::apply_rope(detail::instance_of(exec), detail::in_out_for<Exec>(q), &k_in_out, nullptr,
                     detail::description_for<Exec>(angles), options);
}

/// The same, and copies v, which is given as into(out, in).
template <class Exec, class Q, class K, class Out, class V, class Space>
void apply_rope(const Exec& exec, const Q& q, const K& k, const detail::Into<Out, V>& v,
                const Angles<Space>& angles, const RopeOptions& options = {}) {
  const detail::InOut& k_in_out = detail::in_out_for<Exec>(k);
  detail::apply_rope(detail::instance_of(exec), detail::in_out_for<Exec>(q), &k_in_out,
                     &detail::in_out_for<Exec>(v), detail::description_for<Exec>(angles), options);
}

/// Rotates q alone.
template <class Exec, class Q, class Space>
void apply_rope(const Exec& exec, const Q& q, const Angles<Space>& angles,
                const RopeOptions& options = {}) {
  detail::apply_rope(detail::instance_of(exec), detail::in_out_for<Exec>(q), nullptr, nullptr,
                     detail::description_for<Exec>(angles), options);
}

}  // namespace ropewalk
