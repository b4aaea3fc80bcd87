// One call of each kind. The manual quotes these lines.
#include <iostream>
#include <ropewalk/ropewalk.hpp>

using namespace ropewalk;

template <class Data>
using View = Kokkos::View<Data, Kokkos::LayoutRight>;

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const Kokkos::DefaultExecutionSpace exec;
  const View<bfloat16**> qkv("qkv", 1, 48 * 32);
  const View<bfloat16***> q_out("q_out", 1, 32, 32), attention_out("attention_out", 1, 32, 32);
  const View<bfloat16*> weight("weight", 32);
  const View<int*> positions("positions", 1), adapters("adapters", 1), slots("slots", 1);
  const View<int**> axes("axes", 3, 1);
  const View<float8_e4m3****> keys("keys", 4, 16, 8, 32), values("values", 4, 16, 8, 32);
  const View<float*> scale("scale", 1);
  Kokkos::deep_copy(scale, 0.5F);

  const RopeConfig config = read_config(argc > 1 ? argv[1] : "config.json");
  const auto steps = make_phase_steps(exec, config.frequencies);
  const auto [q, k, v] = split_qkv(qkv, 32, 8);
  apply_rope(exec, q, k, computed_angles(steps, positions));

  const auto table = make_table(exec, make_frequencies(16, 1e4, LinearScaling{.factor = 2}), 4096);
  apply_rope(exec, into(q_out, q), table_angles(table, positions),
             {.pairing = Pairing::interleaved, .rotary_offset = 16});

  const auto stacked = make_stacked_table(exec, config.frequencies, 1024, {1, 2, 4, 8});
  apply_rope(exec, q, k, table_angles(stacked, positions, by_adapter(adapters)));

  const AxisMap map = AxisMap::sectioned({4, 6, 6});
  apply_rope(exec, q, k, computed_angles(steps, multi_axis_positions(axes, map)));

  const RmsNorm norm{.weight = weight, .epsilon = 1e-6};
  const auto cache = paged_cache(nhd_pages(scaled(keys, scale)), nhd_pages(scaled(values, scale)));
  rope_and_cache(exec, q, k, v, computed_angles(steps, positions), cache, slot_mapping(slots),
                 {.q_norm = norm, .k_norm = norm});

  const View<int*> distances("distances", 1);
  Kokkos::deep_copy(exec, distances, -3);
  shift_keys(exec, computed_angles(steps, distances), cache, slot_mapping(slots));

  const View<std::uint8_t****> k_fp4("k_fp4", 4, 16, 8, 16), v_fp4("v_fp4", 4, 16, 8, 16);
  const View<float8_e4m3****> k_scales("k_scales", 4, 16, 8, 2), v_scales("v_scales", 4, 16, 8, 2);
  const auto fp4_cache = paged_cache(nhd_pages(quantised(k_fp4, k_scales, formats::nvfp4)),
                                     nhd_pages(quantised(v_fp4, v_scales, formats::nvfp4)));
  write_kv_cache(exec, k, v, fp4_cache, slot_mapping(slots));

  const auto spread = with_hadamard(fp4_cache, 32, 32);
  rope_and_cache(exec, q, k, v, computed_angles(steps, positions), spread, slot_mapping(slots));
  // The attention reads q and the cache, and writes attention_out.
  apply_hadamard(exec, attention_out, 32);

  const View<float8_e4m3***> q_fp8("q_fp8", 1, 32, 32);
  const View<float**> q_scales("q_scales", 1, 32);
  apply_rope(exec, into(quantised(q_fp8, q_scales, formats::flashinfer_e4m3), q), k,
             computed_angles(steps, positions));

  const View<bfloat16***> c_q("c_q", 1, 1, 1536), c_kv("c_kv", 1, 1, 512),
      k_rope("k_rope", 1, 1, 32);
  const View<bfloat16***> latent("latent", 1, 1, 512), entries("entries", 4, 16, 512 + 32);
  const RmsNorm q_norm, kv_norm;
  rope_and_cache(exec, c_q, k_rope, into(latent, c_kv), computed_angles(steps, positions),
                 mla_cache(entries, 512), slot_mapping(slots),
                 {.q_norm = q_norm, .v_norm = kv_norm, .rotate_q = false});

  Kokkos::deep_copy(exec, slots, 64);
  Status status;
  write_kv_cache(exec, k, v, cache, slot_mapping(slots), {.status = &status});
  const BadIndices bad = status.take(exec);
  std::cout << to_string(bad) << "\n";  // 1 token was skipped ...: token 0 has slot 64
  return bad.count == 1 ? 0 : 1;
}
