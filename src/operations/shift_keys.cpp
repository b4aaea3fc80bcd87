#include <string>

#include "operations/cache_layouts.hpp"
#include "operations/call.hpp"

namespace ropewalk::detail {

void shift_keys(const Instance& on, const AngleSource& angles, const CacheLayout& cache,
                const SlotSource& slots, const RopeOptions& options) {
  static const std::string label = "ropewalk::shift_keys";
  const Array& distances = angles.positions.ids;
  if (!angles.steps.is_given() || !distances.is_given() || angles.positions.axis_map ||
      angles.positions.is_grid) {
    refuse(label,
           "the angles need to be computed, from one whole distance for each token, since a ",
           "table has no negative rows and includes the magnitude");
  }
  if (options.q_norm || options.k_norm || options.v_norm || options.position_scale) {
    refuse(label, "a norm or position_scale is set; a shift only rotates, so it needs neither");
  }
  // Quantised keys are turned in float32, so that they are rounded only once more.
  const Array& stored = cache.keys.array;
  const Array keys{nullptr,
                   is_activation(stored.type) ? stored.type : Type::float32,
                   {},
                   3,
                   {distances.extent[0], stored.extent[2], width_of(cache.keys)}};
  Call call(label, on, {"distances", keys});
  require_same_hadamard(call.check(), options, cache);
  call.use_distances(angles, options);
  call.use_slots(cache, slots);
  call.may_rewrite_cache();
  call.rewrite({"a key", keys}).rotate(options.rotary_offset).cache("the key cache", cache.keys);
  call.launch(options.status, options.overlap);
}

}  // namespace ropewalk::detail
