#include <string>

#include "operations/call.hpp"
#include "ropewalk/detail/entry_points.hpp"

namespace ropewalk::detail {

void apply_rope(const Instance& on, const InOut& q, const InOut* k, const InOut* v,
                const AngleSource& angles, const RopeOptions& options) {
  static const std::string label = "ropewalk::apply_rope";
  Call call(label, on, {"q", q.source});
  if (!options.store_k) call.check().refuse("store_k is false, which needs a cache for k to go to");
  if (k == nullptr && options.k_norm) call.check().refuse("k_norm is set, which needs a k");
  if (v == nullptr && options.v_norm)
    call.check().refuse("v_norm is set, which needs a cache or an output for v to go to");
  if (k == nullptr && !options.rotate_q) call.check().refuse("rotate_q is false, which needs a k");
  call.use_angles(angles, options);
  call.add_queries(q, options, options.hadamard);
  if (k != nullptr) {
    call.read({"k", k->source})
        .normalise("k_norm", if_given(options.k_norm))
        .rotate(options.rotary_offset)
        .transform(options.hadamard)
        .write("k's output", *k);
  }
  if (v != nullptr)
    call.read({"v", v->source})
        .normalise("v_norm", if_given(options.v_norm))
        .write("v's output", *v);
  call.launch(options.status, options.overlap);
}

void apply_rms_norm(const Instance& on, const InOut& q, const RmsNorm& q_norm, const InOut* k,
                    const RmsNorm* k_norm, const LaunchOptions& options) {
  static const std::string label = "ropewalk::apply_rms_norm";
  Call call(label, on, {"q", q.source});
  call.read({"q", q.source}).normalise("q_norm", &q_norm).write("q's output", q);
  if (k != nullptr) {
    call.read({"k", k->source}).normalise("k_norm", k_norm).write("k's output", *k);
  }
  call.launch(nullptr, options.overlap);
}

void sum_squares(const Instance& on, const Array& q, const Array& k, const Array& q_sums,
                 const Array& k_sums, const LaunchOptions& options) {
  static const std::string label = "ropewalk::sum_squares";
  Call call(label, on, {"q", q});
  if (k.is_given() != k_sums.is_given()) call.check().refuse("k and k_sums need each other");
  call.read({"q", q}).sum_squares({"q_sums", q_sums});
  if (k.is_given()) call.read({"k", k}).sum_squares({"k_sums", k_sums});
  call.launch(nullptr, options.overlap);
}

}  // namespace ropewalk::detail
