#include <string>

#include "operations/call.hpp"
#include "ropewalk/detail/entry_points.hpp"

namespace ropewalk::detail {

void apply_rope(const Instance& on, const InOut& q, const InOut* k, const AngleSource& angles,
                const RopeOptions& options) {
  static const std::string label = "ropewalk::apply_rope";
  Call call(label, on, {"q", q.source});
  if (!options.store_k) call.check().refuse("store_k is false, which needs a cache for k to go to");
  if (k == nullptr && options.k_norm) call.check().refuse("k_norm is set, which needs a k");
  if (options.v_norm) call.check().refuse("v_norm is set, which needs a cache for v to go to");
  call.use_angles(angles, options);
  call.read({"q", q.source})
      .normalise("q_norm", if_given(options.q_norm))
      .rotate(options.rotary_offset)
      .scale_by_position(options.position_scale)
      .write("q's output", q.target);
  if (k != nullptr) {
    call.read({"k", k->source})
        .normalise("k_norm", if_given(options.k_norm))
        .rotate(options.rotary_offset)
        .write("k's output", k->target);
  }
  call.launch(options.status, options.overlap);
}

void apply_rms_norm(const Instance& on, const InOut& q, const RmsNorm& q_norm, const InOut* k,
                    const RmsNorm* k_norm, const LaunchOptions& options) {
  static const std::string label = "ropewalk::apply_rms_norm";
  Call call(label, on, {"q", q.source});
  call.read({"q", q.source}).normalise("q_norm", &q_norm).write("q's output", q.target);
  if (k != nullptr) {
    call.read({"k", k->source}).normalise("k_norm", k_norm).write("k's output", k->target);
  }
  call.launch(nullptr, options.overlap);
}

}  // namespace ropewalk::detail
