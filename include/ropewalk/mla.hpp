#pragma once

#include "ropewalk/angles.hpp"
#include "ropewalk/detail/entry_points.hpp"
#include "ropewalk/operands.hpp"
#include "ropewalk/options.hpp"
#include "ropewalk/paged_cache.hpp"
#include "ropewalk/slots.hpp"

// Multi-head latent attention. A concat's result has the type of its parts and is then a copy of
// their bits, or it is fp8, with an optional scaled(view, scale). The parts are only read.
namespace ropewalk {
namespace detail {

template <class Exec, class Whole, class Nope, class Rope>
Concat concat_for(const Whole& whole, const Nope& nope, const Rope& rope) {
  return {output_for<Exec>(whole), input_for<Exec>(nope), input_for<Exec>(rope)};
}

}  // namespace detail

/// k[t, h] = [k_nope[t, h] | k_rope[t, 0]].
/// k: [tokens, heads, nope + rope]; k_nope: [tokens, heads, nope]; k_rope: [tokens, 1, rope].
template <class Exec, class K, class Nope, class Rope>
void concat_mla_k(const Exec& exec, const K& k, const Nope& k_nope, const Rope& k_rope,
                  const LaunchOptions& options = {}) {
  detail::concat_mla_k(detail::instance_of(exec), detail::concat_for<Exec>(k, k_nope, k_rope),
                       nullptr, {.overlap = options.overlap});
}

/// The same, rotating k_rope on the way.
template <class Exec, class K, class Nope, class Rope, class Space>
void concat_mla_k(const Exec& exec, const K& k, const Nope& k_nope, const Rope& k_rope,
                  const Angles<Space>& angles, const RopeOptions& options = {}) {
  detail::concat_mla_k(detail::instance_of(exec), detail::concat_for<Exec>(k, k_nope, k_rope),
                       &detail::description_for<Exec>(angles), options);
}

/// q[t, h] = [q_nope[t, h] | q_rope[t, h]].
template <class Exec, class Q, class Nope, class Rope>
void concat_mla_q(const Exec& exec, const Q& q, const Nope& q_nope, const Rope& q_rope,
                  const LaunchOptions& options = {}) {
  detail::concat_mla_q(detail::instance_of(exec), detail::concat_for<Exec>(q, q_nope, q_rope),
                       nullptr, {.overlap = options.overlap});
}

/// The same, rotating q_rope on the way.
template <class Exec, class Q, class Nope, class Rope, class Space>
void concat_mla_q(const Exec& exec, const Q& q, const Nope& q_nope, const Rope& q_rope,
                  const Angles<Space>& angles, const RopeOptions& options = {}) {
  detail::concat_mla_q(detail::instance_of(exec), detail::concat_for<Exec>(q, q_nope, q_rope),
                       &detail::description_for<Exec>(angles), options);
}

/// An MLA layer's whole prologue in one launch: concat_mla_q with the rotation, then k_rope
/// rotated and written to the cache beside the latent.
/// k_rope: [tokens, 1, rope], in place or into(out, in). latent: [tokens, 1, latent_width], which
/// takes v_norm, and is only read unless it is given as into(out, in).
template <class Exec, class Q, class Nope, class Rope, class K, class Latent, class AngleSpace,
          class CacheSpace, bool IsWritable, class SlotSpace>
void rope_and_cache_mla(const Exec& exec, const Q& q, const Nope& q_nope, const Rope& q_rope,
                        const K& k_rope, const Latent& latent, const Angles<AngleSpace>& angles,
                        const PagedCache<CacheSpace, IsWritable>& cache,
                        const Slots<SlotSpace>& slots, const RopeOptions& options = {}) {
  detail::rope_and_cache_mla(detail::instance_of(exec), detail::concat_for<Exec>(q, q_nope, q_rope),
                             detail::in_out_for<Exec>(k_rope), detail::values_for<Exec>(latent),
                             detail::description_for<Exec>(angles),
                             detail::cache_to_write<Exec>(cache),
                             detail::description_for<Exec>(slots), options);
}

}  // namespace ropewalk
