#pragma once

#include "ropewalk/detail/entry_points.hpp"
#include "ropewalk/operands.hpp"
#include "ropewalk/options.hpp"

namespace ropewalk {
namespace detail {

template <class Exec, class View>
Array sums_for(const View& view) {
  static_assert(kRankOf<View> == 1, "ropewalk: sums must be [tokens]");
  require_writable<ViewAdapter<View>>();
  require_accessible<Exec, View>();
  return describe(view);
}

}  // namespace detail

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

/// For a norm across heads that are divided among ranks: adds up the squares of each token's heads.
/// Add the results over the ranks, and give them to the norm as its `sums`.
template <class Exec, class Q, class K, class QSums, class KSums>
void sum_squares(const Exec& exec, const Q& q, const K& k, const QSums& q_sums, const KSums& k_sums,
                 const LaunchOptions& options = {}) {
  detail::sum_squares(detail::instance_of(exec), detail::input_for<Exec>(q),
                      detail::input_for<Exec>(k), detail::sums_for<Exec>(q_sums),
                      detail::sums_for<Exec>(k_sums), options);
}

/// For q alone.
template <class Exec, class Q, class QSums>
void sum_squares(const Exec& exec, const Q& q, const QSums& q_sums,
                 const LaunchOptions& options = {}) {
  detail::sum_squares(detail::instance_of(exec), detail::input_for<Exec>(q), {},
                      detail::sums_for<Exec>(q_sums), {}, options);
}

}  // namespace ropewalk
