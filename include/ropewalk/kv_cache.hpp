#pragma once

#include <cstdint>

#include "ropewalk/angles.hpp"
#include "ropewalk/detail/entry_points.hpp"
#include "ropewalk/operands.hpp"
#include "ropewalk/options.hpp"
#include "ropewalk/paged_cache.hpp"
#include "ropewalk/slots.hpp"

namespace ropewalk {

/// Copies k and v, each [tokens, heads, width] or a batch, to their slots.
/// The cache may quantise them.
template <class Exec, class K, class V, class CacheSpace, bool IsWritable, class SlotSpace>
void write_kv_cache(const Exec& exec, const K& k, const V& v,
                    const PagedCache<CacheSpace, IsWritable>& cache, const Slots<SlotSpace>& slots,
                    const CacheOptions& options = {}) {
  detail::write_kv_cache(detail::instance_of(exec), detail::input_for<Exec>(k),
                         detail::input_for<Exec>(v), detail::cache_to_write<Exec>(cache),
                         detail::description_for<Exec>(slots), options);
}

/// For a cache of keys alone.
template <class Exec, class K, class CacheSpace, bool IsWritable, class SlotSpace>
void write_kv_cache(const Exec& exec, const K& k, const PagedCache<CacheSpace, IsWritable>& cache,
                    const Slots<SlotSpace>& slots, const CacheOptions& options = {}) {
  detail::write_kv_cache(detail::instance_of(exec), detail::input_for<Exec>(k), {},
                         detail::cache_to_write<Exec>(cache), detail::description_for<Exec>(slots),
                         options);
}

/// The reverse of write_kv_cache: fills k and v from their slots, dequantising if need be.
/// The rows of padding tokens are left as they are.
template <class Exec, class K, class V, class CacheSpace, bool IsWritable, class SlotSpace>
void gather_kv_cache(const Exec& exec, const K& k, const V& v,
                     const PagedCache<CacheSpace, IsWritable>& cache, const Slots<SlotSpace>& slots,
                     const CacheOptions& options = {}) {
  static_assert(!detail::kIsScaled<K> && !detail::kIsScaled<V>,
                "ropewalk: gather_kv_cache fills plain Views");
  detail::gather_kv_cache(detail::instance_of(exec), detail::output_for<Exec>(k).array,
                          detail::output_for<Exec>(v).array, detail::description_for<Exec>(cache),
                          detail::description_for<Exec>(slots), options);
}

/// For a cache of keys alone.
template <class Exec, class K, class CacheSpace, bool IsWritable, class SlotSpace>
void gather_kv_cache(const Exec& exec, const K& k, const PagedCache<CacheSpace, IsWritable>& cache,
                     const Slots<SlotSpace>& slots, const CacheOptions& options = {}) {
  static_assert(!detail::kIsScaled<K>, "ropewalk: gather_kv_cache fills plain Views");
  detail::gather_kv_cache(detail::instance_of(exec), detail::output_for<Exec>(k).array, {},
                          detail::description_for<Exec>(cache),
                          detail::description_for<Exec>(slots), options);
}

/// apply_rope and then write_kv_cache, in one launch and with the same bits.
/// v is only read, unless it is given as into(out, in).
template <class Exec, class Q, class K, class V, class AngleSpace, class CacheSpace,
          bool IsWritable, class SlotSpace>
void rope_and_cache(const Exec& exec, const Q& q, const K& k, const V& v,
                    const Angles<AngleSpace>& angles,
                    const PagedCache<CacheSpace, IsWritable>& cache, const Slots<SlotSpace>& slots,
                    const RopeOptions& options = {}) {
  detail::rope_and_cache(detail::instance_of(exec), detail::in_out_for<Exec>(q),
                         detail::in_out_for<Exec>(k), detail::values_for<Exec>(v),
                         detail::description_for<Exec>(angles), detail::cache_to_write<Exec>(cache),
                         detail::description_for<Exec>(slots), options);
}

/// For a cache of keys alone.
template <class Exec, class Q, class K, class AngleSpace, class CacheSpace, bool IsWritable,
          class SlotSpace>
void rope_and_cache(const Exec& exec, const Q& q, const K& k, const Angles<AngleSpace>& angles,
                    const PagedCache<CacheSpace, IsWritable>& cache, const Slots<SlotSpace>& slots,
                    const RopeOptions& options = {}) {
  detail::rope_and_cache(detail::instance_of(exec), detail::in_out_for<Exec>(q),
                         detail::in_out_for<Exec>(k), {}, detail::description_for<Exec>(angles),
                         detail::cache_to_write<Exec>(cache), detail::description_for<Exec>(slots),
                         options);
}

/// Moves cached keys to other positions, in place. `angles` is computed_angles(steps, distances),
/// with a signed distance for each of `slots`. The frequencies' magnitude is not applied again.
template <class Exec, class AngleSpace, class CacheSpace, bool IsWritable, class SlotSpace>
void shift_keys(const Exec& exec, const Angles<AngleSpace>& angles,
                const PagedCache<CacheSpace, IsWritable>& cache, const Slots<SlotSpace>& slots,
                const RopeOptions& options = {}) {
  detail::shift_keys(detail::instance_of(exec), detail::description_for<Exec>(angles),
                     detail::cache_to_write<Exec>(cache), detail::description_for<Exec>(slots),
                     options);
}

/// Copies page sources[i] to page targets[i], with any scales that it stores.
/// A pair with a negative page is padding. A call takes up to 2^20 pairs.
/// A target that is also a source, or another pair's target, is a bad index.
template <class Exec, class CacheSpace, bool IsWritable, class Sources, class Targets>
void copy_pages(const Exec& exec, const PagedCache<CacheSpace, IsWritable>& cache,
                const Sources& sources, const Targets& targets, const CacheOptions& options = {}) {
  detail::require_accessible<Exec, Sources>();
  detail::require_accessible<Exec, Targets>();
  detail::copy_pages(detail::instance_of(exec), detail::cache_to_write<Exec>(cache),
                     detail::describe_indices<1>(sources), detail::describe_indices<1>(targets),
                     options);
}

/// For tests and debugging: finds the mistake that a launch cannot see. It waits for `exec`, and
/// throws IndexError if two of a call's `tokens` have the same slot; also if `slots` does not cover
/// one of them, or if one has a bad index. Padding that is marked as such passes.
template <class Exec, class CacheSpace, bool IsWritable, class SlotSpace>
void check_slots(const Exec& exec, std::int64_t tokens,
                 const PagedCache<CacheSpace, IsWritable>& cache, const Slots<SlotSpace>& slots) {
  exec.fence();
  detail::check_slots(detail::instance_of(exec), tokens, detail::description_for<Exec>(cache),
                      detail::description_for<Exec>(slots));
}

}  // namespace ropewalk
