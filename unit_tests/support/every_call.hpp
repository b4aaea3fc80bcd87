#pragma once

#include <functional>
#include <map>
#include <string>

#include "support/views.hpp"

namespace ropewalk::test {

/// One small call of each operation, all on the same Views.
template <class Exec>
struct EveryCall {
  Dense<bfloat16***, Exec> q = filled<bfloat16***, Exec>({1, -2, 3}, 2, 1, 32);
  Dense<bfloat16***, Exec> k = filled<bfloat16***, Exec>({0.5, 4, -1}, 2, 1, 32);
  Dense<bfloat16***, Exec> v = filled<bfloat16***, Exec>({2, 0.25, 7}, 2, 1, 32);
  Dense<bfloat16***, Exec> nope = filled<bfloat16***, Exec>({5}, 2, 1, 32);
  Dense<bfloat16***, Exec> whole{"whole", 2, 1, 64};
  Dense<bfloat16***, Exec> entries{"entries", 2, 4, 64};
  Dense<float*, Exec> sums{"sums", 2};
  Dense<float**, Exec> table = make_table(Exec(), make_frequencies(32, 100), 8);
  PhaseSteps<typename Exec::memory_space> steps =
      make_phase_steps(Exec(), make_frequencies(32, 100));
  Dense<std::int64_t*, Exec> ids = indices<Exec>({3, 6});
  Dense<std::int64_t*, Exec> page_0 = indices<Exec>({0});
  Dense<std::int64_t*, Exec> page_1 = indices<Exec>({1});

  /// By the label that each should have.
  [[nodiscard]] std::map<std::string, std::function<void()>> on(const Exec& exec) const {
    const auto angles = table_angles(table, ids);
    const auto cache = mla_cache(entries, 32);
    const auto slots = slot_mapping(ids);
    return {{"ropewalk::apply_rope", [=, this, &exec] { apply_rope(exec, q, k, angles); }},
            {"ropewalk::apply_rms_norm", [=, this, &exec] { apply_rms_norm(exec, q, k, {}, {}); }},
            {"ropewalk::apply_hadamard", [=, this, &exec] { apply_hadamard(exec, q, 32); }},
            {"ropewalk::sum_squares", [=, this, &exec] { sum_squares(exec, q, sums); }},
            {"ropewalk::write_kv_cache",
             [=, this, &exec] { write_kv_cache(exec, k, v, cache, slots); }},
            {"ropewalk::gather_kv_cache",
             [=, this, &exec] { gather_kv_cache(exec, q, nope, cache, slots); }},
            {"ropewalk::rope_and_cache",
             [=, this, &exec] {
               rope_and_cache(exec, q, k, v, angles, cache, slots, {.k_norm = RmsNorm{}});
             }},
            {"ropewalk::copy_pages", [=, this, &exec] { copy_pages(exec, cache, page_0, page_1); }},
            {"ropewalk::shift_keys",
             [=, this, &exec] { shift_keys(exec, computed_angles(steps, ids), cache, slots); }},
            {"ropewalk::concat_mla_k", [=, this, &exec] { concat_mla_k(exec, whole, nope, k); }},
            {"ropewalk::concat_mla_q",
             [=, this, &exec] { concat_mla_q(exec, whole, nope, q, angles); }},
            {"ropewalk::rope_and_cache_mla", [=, this, &exec] {
               rope_and_cache_mla(exec, whole, nope, q, k, v, angles, cache, slots);
             }}};
  }

  void run(const Exec& exec) const {
    for (const auto& [label, call] : on(exec)) call();
  }

  [[nodiscard]] std::vector<std::vector<double>> contents() const {
    return {values_of(q), values_of(k), values_of(whole), values_of(entries), values_of(sums)};
  }
};

}  // namespace ropewalk::test
