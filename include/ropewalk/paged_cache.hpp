#pragma once

#include <cstdint>

#include "ropewalk/detail/entry_points.hpp"
#include "ropewalk/detail/reference.hpp"
#include "ropewalk/formats.hpp"
#include "ropewalk/operands.hpp"
#include "ropewalk/quantised.hpp"

// Like Views, these types share their arguments' memory and keep it alive. Strides are free, so a
// subview serves for keys and values that share a buffer. In place of a View, pass scaled(view,
// scale) for fp8, or quantised(elements, scales, format) for a cache that chooses its own scales.
namespace ropewalk {

/// The keys or the values of a cache, in one of the layouts below.
template <class Space, bool IsWritable = true>
class Pages : public detail::opaque::Reference<detail::PageLayout, Space, 3> {};

/// One that is made of const Views can only be read.
template <class Space, bool IsWritable = true>
class PagedCache : public detail::opaque::Reference<detail::CacheLayout, Space, 6> {};

namespace detail {

template <PageOrder Order, class Storage>
auto pages_of(const Storage& storage) {
  using Adapter = OutputAdapter<Storage>;
  static_assert(Adapter::kRank == (Order == PageOrder::x_packed ? 5 : 4),
                "ropewalk: pages must have rank 4, or rank 5 if they are x-packed");
  return make_reference<Pages<typename Storage::memory_space, Adapter::kIsWritable>>(
      page_layout(Order, Adapter::output(storage)), storage);
}

template <PageOrder Order, class Space, bool IsWritable>
auto pages_of(const QuantisedViews<Space, IsWritable, false>& views) {
  return make_reference<Pages<Space, IsWritable>>(page_layout(Order, Access::description(views)),
                                                  views);
}

template <class Storage>
using CacheIn = PagedCache<typename Storage::memory_space, OutputAdapter<Storage>::kIsWritable>;

template <class Exec, class Space, bool IsWritable>
const CacheLayout& cache_to_write(const PagedCache<Space, IsWritable>& cache) {
  static_assert(IsWritable, "ropewalk: a cache that is written must not be made of const Views");
  return description_for<Exec>(cache);
}

}  // namespace detail

/// [pages, page_size, heads, width]: FlashAttention, FlashInfer, vLLM, SGLang.
template <class Storage>
auto nhd_pages(const Storage& storage) {
  return detail::pages_of<detail::PageOrder::nhd>(storage);
}

/// [pages, heads, page_size, width]: FlashInfer, ColossalAI.
template <class Storage>
auto hnd_pages(const Storage& storage) {
  return detail::pages_of<detail::PageOrder::hnd>(storage);
}

/// [pages, heads, width / x, page_size, x]: the keys of vLLM's paged attention and of ColossalAI.
template <class Storage>
auto x_packed_pages(const Storage& storage) {
  return detail::pages_of<detail::PageOrder::x_packed>(storage);
}

/// [pages, heads, width, page_size]: the values of vLLM's paged attention.
template <class Storage>
auto transposed_pages(const Storage& storage) {
  return detail::pages_of<detail::PageOrder::transposed>(storage);
}

template <class KeySpace, bool AreKeysWritable, class ValueSpace, bool AreValuesWritable>
auto paged_cache(const Pages<KeySpace, AreKeysWritable>& keys,
                 const Pages<ValueSpace, AreValuesWritable>& values) {
  using Space = detail::CommonSpace<Pages<KeySpace>, Pages<ValueSpace>>;
  constexpr bool is_writable = AreKeysWritable && AreValuesWritable;
  return detail::make_reference<PagedCache<Space, is_writable>>(
      detail::CacheLayout{detail::Access::description(keys), detail::Access::description(values)},
      keys, values);
}

/// A cache of keys alone, as a sparse attention's indexer has. Calls on it leave out v.
template <class Space, bool IsWritable>
auto paged_cache(const Pages<Space, IsWritable>& keys) {
  return detail::make_reference<PagedCache<Space, IsWritable>>(
      detail::CacheLayout{.keys = detail::Access::description(keys), .has_values = false}, keys);
}

/// MLA's cache of [pages, page_size, latent_width + rope], with one head.
/// Its values are the latent vectors and its keys are the rotated k_rope.
template <class Storage>
auto mla_cache(const Storage& entries, std::int64_t latent_width) {
  using Adapter = detail::OutputAdapter<Storage>;
  static_assert(Adapter::kRank == 3,
                "ropewalk: an MLA cache must have rank 3: [pages, page_size, entry]");
  return detail::make_reference<detail::CacheIn<Storage>>(
      detail::mla_cache_layout(Adapter::output(entries), latent_width), entries);
}

/// A cache of [pages, page_size, entry] bytes that holds one head of keys alone, with its scales.
template <class View>
auto entry_cache(const View& entries, const EntryFormat& format) {
  return detail::make_reference<detail::CacheIn<View>>(
      detail::entry_cache_layout(detail::describe(entries), format), entries);
}

struct DeepSeekOptions {
  /// Rounds each scale up to a power of two, which every reader takes. Blackwell's keep only a
  /// scale's exponent, so turn this off only to match SGLang's bytes on an earlier GPU.
  bool power_of_two_scales = true;
};

/// DeepSeek's MLA cache of [pages, page_size, 656] bytes. An entry holds 512 latent channels in
/// e4m3, a float scale for each 128 of them, which the write chooses, and 64 of k_rope as `Key`.
template <class Key = bfloat16, class View>
auto deepseek_fp8_cache(const View& entries, const DeepSeekOptions& options = {}) {
  static_assert(detail::kRankOf<View> == 3 && sizeof(typename View::value_type) == 1,
                "ropewalk: DeepSeek's cache must be bytes of rank 3: [pages, page_size, 656]");
  return detail::make_reference<detail::CacheIn<View>>(
      detail::deepseek_fp8_cache_layout(detail::describe(entries), detail::type_of<Key>(),
                                        options.power_of_two_scales),
      entries);
}

}  // namespace ropewalk
