#pragma once

#include <optional>

#include "support/arguments.hpp"

namespace ropewalk::test {

/// Makes a Problem's call, or the separate calls that it stands for.
template <class Exec, class T>
class Calls {
 public:
  Calls(const Problem& problem, Status* status)
      : p_(problem), s_(problem.scenario), a_(problem), status_(status) {}

  void run() {
    RopeOptions options{.pairing = s_.interleaved ? Pairing::interleaved : Pairing::half_split,
                        .rotary_offset = s_.rotary_offset,
                        .inverse = s_.inverse,
                        .q_norm = a_.norm(s_.q_norm, p_.q_norm, s_.norm_variant),
                        .k_norm = a_.norm(s_.k_norm, p_.k_norm, s_.norm_variant),
                        .store_k = s_.store_k,
                        .status = status_,
                        .v_norm = a_.norm(s_.v_norm, p_.v_norm, {}),
                        .rotate_q = s_.unrotated_q == 0,
                        .hadamard = s_.has_cache() ? 0 : s_.hadamard};
    if (s_.scales_by_position) options.position_scale = {kBeta, kInterval, kOffset};
    if (s_.operation == Operation::write) {
      write(p_.k, p_.v, a_.cache(), status_);
    } else if (s_.operation == Operation::gather && s_.has_keys_alone()) {
      gather_kv_cache(exec_, rows(p_.k), a_.cache(), a_.slots(), {status_});
    } else if (s_.operation == Operation::gather) {
      gather_kv_cache(exec_, rows(p_.k), rows(p_.v), a_.cache(), a_.slots(), {status_});
    } else if (s_.is_concat() && !s_.rotates()) {
      concat(p_.nope, p_.q);
    } else if constexpr (sizeof(T) > 1) {
      add_up_squares();
      if (s_.shifts()) {
        options.k_norm.reset();
        shift_keys(exec_, a_.angles(), a_.cache(), a_.slots(), options);
      } else if (s_.as_separate_calls) {
        separately(options);
      } else {
        fused(options);
      }
    }
    exec_.fence();
    a_.write_back();
  }

 private:
  static auto rows(const Tensor& tensor) { return Arguments<Exec, T>::rows(tensor); }

  void add_up_squares() const {
    const Tensor& of_q = p_.q_norm.own_sums;
    const Tensor& of_k = p_.k_norm.own_sums;
    if (of_q && of_k)
      return sum_squares(exec_, rows(p_.q), rows(p_.k), a_.sums(of_q), a_.sums(of_k));
    if (of_q) sum_squares(exec_, rows(p_.q), a_.sums(of_q));
    if (of_k) sum_squares(exec_, rows(p_.k), a_.sums(of_k));
  }

  template <class... AnglesAndOptions>
  void concat(const Tensor& nope, const Tensor& rope, const AnglesAndOptions&... rotation) const {
    a_.template with_output<3>(p_.q_out, [&](const auto& whole) {
      if (s_.operation == Operation::concat_k) {
        concat_mla_k(exec_, whole, rows(nope), rows(rope), rotation...);
      } else {
        concat_mla_q(exec_, whole, rows(nope), rows(rope), rotation...);
      }
    });
  }

  template <class Cache>
  void write(const Tensor& k, const Tensor& v, const Cache& cache, Status* status) const {
    if (s_.has_keys_alone()) return write_kv_cache(exec_, rows(k), cache, a_.slots(), {status});
    write_kv_cache(exec_, rows(k), rows(v), cache, a_.slots(), {status});
  }

  void rope(const Tensor& q, const Tensor& k, const Tensor& k_out, const Tensor& v,
            const RopeOptions& options) {
    const auto angles = a_.angles();
    const auto keys = into(rows(k_out), rows(k));
    a_.with_q(q, [&](const auto& queries) {
      if (!s_.has_k) return apply_rope(exec_, queries, angles, options);
      if (!p_.v_out) return apply_rope(exec_, queries, keys, angles, options);
      apply_rope(exec_, queries, keys, into(rows(p_.v_out), rows(v)), angles, options);
    });
  }

  /// visit(v), as a fused write takes it.
  template <class Visit>
  void with_v(const Visit& visit) const {
    p_.v_out ? visit(into(rows(p_.v_out), rows(p_.v))) : visit(rows(p_.v));
  }

  void fused(const RopeOptions& options) {
    if (s_.operation == Operation::rope) return rope(p_.q, p_.k, p_.k_out, p_.v, options);
    if (s_.is_concat()) return concat(p_.nope, p_.q, a_.angles(), options);
    const auto k = into(rows(p_.k_out), rows(p_.k));
    if (s_.operation == Operation::mla) {
      return a_.template with_output<3>(p_.q_out, [&](const auto& whole) {
        with_v([&](const auto& v) {
          rope_and_cache_mla(exec_, whole, rows(p_.nope), rows(p_.q), k, v, a_.angles(), a_.cache(),
                             a_.slots(), options);
        });
      });
    }
    a_.with_q(p_.q, [&](const auto& q) {
      if (s_.operation == Operation::rope_and_cache && s_.has_keys_alone()) {
        rope_and_cache(exec_, q, k, a_.angles(), a_.cache(), a_.slots(), options);
      } else if (s_.operation == Operation::rope_and_cache) {
        with_v([&](const auto& v) {
          rope_and_cache(exec_, q, k, v, a_.angles(), a_.cache(), a_.slots(), options);
        });
      } else if (s_.has_k) {
        apply_rms_norm(exec_, q, k, *options.q_norm, *options.k_norm);
      } else {
        apply_rms_norm(exec_, q, *options.q_norm);
      }
    });
  }

  Tensor transformed(const Tensor& x, const Tensor& scratch, std::int64_t block) const {
    if (block == 0) return x;
    apply_hadamard(exec_, into(rows(scratch), rows(x)), block);
    return scratch;
  }

  void separately(RopeOptions options) {
    if (s_.operation == Operation::norm || (s_.is_mla() && p_.v_out)) return fused(options);
    const auto normalised = [&](const Tensor& x, const Tensor& scratch,
                                std::optional<RmsNorm>& step) {
      if (!step || step->after_rotation) return x;
      apply_rms_norm(exec_, into(rows(scratch), rows(x)), *step);
      step.reset();
      return scratch;
    };
    const Tensor q = normalised(p_.q, p_.q_scratch, options.q_norm);
    const Tensor k = normalised(p_.k, p_.k_scratch, options.k_norm);
    const Tensor v = transformed(normalised(p_.v, p_.v_scratch, options.v_norm), p_.v_scratch,
                                 s_.value_hadamard);
    const Tensor& k_out = s_.store_k ? p_.k_out : p_.k_scratch;
    options.store_k = true;
    options.hadamard = s_.hadamard;
    if (s_.is_mla()) {
      const auto angles = a_.angles();
      apply_rope(exec_, into(rows(p_.q_scratch), rows(q)), angles, options);
      concat(transformed(p_.nope, p_.nope_scratch, s_.value_hadamard), p_.q_scratch);
      if (s_.has_cache()) apply_rope(exec_, into(rows(k_out), rows(k)), angles, options);
    } else {
      rope(q, k, k_out, v, options);
    }
    if (s_.has_cache()) write(k_out, v, a_.plain_cache(), nullptr);
  }

  Exec exec_;
  const Problem& p_;
  const Scenario& s_;
  Arguments<Exec, T> a_;
  Status* status_;
};

}  // namespace ropewalk::test
