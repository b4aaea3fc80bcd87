#include <string>

#include "operations/call.hpp"
#include "ropewalk/detail/entry_points.hpp"

namespace ropewalk::detail {
namespace {

bool has_values(const Call& call, const Array& v, const CacheLayout& cache) {
  if (cache.has_values && !v.is_given()) {
    call.check().refuse("v is left out, which needs a cache of keys alone, from paged_cache(keys)");
  }
  return v.is_given();
}

}  // namespace

void write_kv_cache(const Instance& on, const Array& k, const Array& v, const CacheLayout& cache,
                    const SlotSource& slots, const CacheOptions& options) {
  static const std::string label = "ropewalk::write_kv_cache";
  Call call(label, on, {"k", k});
  call.use_slots(cache, slots);
  call.may_rewrite_cache();
  call.read({"k", k}).cache("the key cache", cache.keys);
  if (has_values(call, v, cache)) call.read({"v", v}).cache("the value cache", cache.values);
  call.launch(options.status, options.overlap);
}

void gather_kv_cache(const Instance& on, const Array& k, const Array& v, const CacheLayout& cache,
                     const SlotSource& slots, const CacheOptions& options) {
  static const std::string label = "ropewalk::gather_kv_cache";
  Call call(label, on, {"k", k});
  call.use_slots(cache, slots);
  call.fill({"k", k}).fill_from("the key cache", cache.keys);
  if (has_values(call, v, cache)) call.fill({"v", v}).fill_from("the value cache", cache.values);
  call.launch(options.status, options.overlap);
}

void rope_and_cache(const Instance& on, const InOut& q, const InOut& k, const InOut& v,
                    const AngleSource& angles, const CacheLayout& cache, const SlotSource& slots,
                    const RopeOptions& options) {
  static const std::string label = "ropewalk::rope_and_cache";
  Call call(label, on, {"q", q.source});
  call.use_angles(angles, options);
  call.use_slots(cache, slots);
  require_same_hadamard(call.check(), options, cache);
  call.add_queries(q, options, cache.keys.hadamard);
  call.read({"k", k.source})
      .normalise("k_norm", if_given(options.k_norm))
      .rotate(options.rotary_offset)
      .write_if(options.store_k, "k's output", k)
      .cache("the key cache", cache.keys);
  if (has_values(call, v.source, cache)) {
    call.read({"v", v.source})
        .normalise("v_norm", if_given(options.v_norm))
        .write("v's output", v)
        .cache("the value cache", cache.values);
  } else if (options.v_norm) {
    call.check().refuse("v_norm is set, which needs a v");
  }
  call.launch(options.status, options.overlap);
}

}  // namespace ropewalk::detail
