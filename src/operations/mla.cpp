#include <cstdint>
#include <string>

#include "checks/arrays.hpp"
#include "checks/tokens.hpp"
#include "operations/call.hpp"
#include "ropewalk/detail/entry_points.hpp"

namespace ropewalk::detail {
namespace {

struct ConcatNames {
  const char* whole;
  const char* nope;
  const char* rope;
  bool shares_rope;
};

constexpr ConcatNames kKey{"k", "k_nope", "k_rope", true};
constexpr ConcatNames kQuery{"q", "q_nope", "q_rope", false};

/// A concat moves two tensors, each into its own channels of the result.
class ConcatParts {
 public:
  /// Each part has the transform of the part of `cache` that it will meet, if there is one.
  ConcatParts(Call& call, const ConcatNames& names, const Concat& concat,
              const RopeOptions& options, const CacheLayout* cache = nullptr) {
    const Checker& check = call.check();
    if (options.q_norm || options.k_norm) {
      check.refuse("q_norm or k_norm is set; an MLA head comes in parts, so it needs neither");
    }
    if (options.position_scale || !options.rotate_q)
      check.refuse("position_scale or rotate_q is set; an MLA head needs neither");
    if (cache == nullptr && (options.v_norm || options.hadamard != 0))
      check.refuse("v_norm or hadamard is set; a concat needs neither");
    const Array& whole = concat.whole.array;
    strides_of_activations(check, {names.nope, concat.nope}, {names.whole, whole});
    const int heads = head_axis(whole);
    const int channels = channel_axis(whole);
    TensorBuilder nope = call.read({names.nope, concat.nope});
    TensorBuilder rope = call.read({names.rope, concat.rope});
    const std::int64_t nope_width = concat.nope.extent[channels];
    const std::int64_t rope_width = concat.rope.extent[channels];
    check.require_extent({names.whole, whole}, heads, "heads", concat.nope.extent[heads],
                         names.nope);
    check.require_extent({names.whole, whole}, channels, "channels", nope_width + rope_width,
                         "its two parts");
    front_ = {slice(whole, channels, 0, nope_width), concat.whole.scale};
    back_ = {slice(whole, channels, nope_width, rope_width), concat.whole.scale};

    nope.transform(cache != nullptr ? cache->values.hadamard : 0).write(names.whole, front_);
    if (names.shares_rope) rope.broadcast(whole.extent[heads]);
    rope.rotate(options.rotary_offset)
        .transform(cache != nullptr ? cache->keys.hadamard : 0)
        .write(names.whole, back_);
  }

 private:
  Output front_;
  Output back_;
};

void concat(const std::string& label, const Instance& on, const ConcatNames& names,
            const Concat& parts, const AngleSource* angles, const RopeOptions& options) {
  Call call(label, on, {names.nope, parts.nope});
  if (!options.store_k) call.check().refuse("store_k is false, which needs a cache for k to go to");
  if (angles != nullptr) call.use_angles(*angles, options);
  const ConcatParts planned(call, names, parts, options);
  call.launch(options.status, options.overlap);
}

}  // namespace

void concat_mla_k(const Instance& on, const Concat& k, const AngleSource* angles,
                  const RopeOptions& options) {
  static const std::string label = "ropewalk::concat_mla_k";
  concat(label, on, kKey, k, angles, options);
}

void concat_mla_q(const Instance& on, const Concat& q, const AngleSource* angles,
                  const RopeOptions& options) {
  static const std::string label = "ropewalk::concat_mla_q";
  concat(label, on, kQuery, q, angles, options);
}

void rope_and_cache_mla(const Instance& on, const Concat& q, const InOut& k_rope,
                        const InOut& latent, const AngleSource& angles, const CacheLayout& cache,
                        const SlotSource& slots, const RopeOptions& options) {
  static const std::string label = "ropewalk::rope_and_cache_mla";
  Call call(label, on, {kQuery.nope, q.nope});
  call.use_angles(angles, options);
  call.use_slots(cache, slots);
  require_same_hadamard(call.check(), options, cache);
  const ConcatParts planned(call, kQuery, q, options, &cache);
  call.read({"latent", latent.source})
      .normalise("v_norm", if_given(options.v_norm))
      .write("the latent's output", latent)
      .cache("the cache's latent part", cache.values);
  call.read({"k_rope", k_rope.source})
      .rotate(options.rotary_offset)
      .write_if(options.store_k, "k_rope's output", k_rope)
      .cache("the cache's rope part", cache.keys);
  call.launch(options.status, options.overlap);
}

}  // namespace ropewalk::detail
