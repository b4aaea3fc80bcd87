// From a config.json to a decode step. docs/tutorial.md explains each part.
#include <iostream>
#include <ropewalk/ropewalk.hpp>
#include <vector>

using namespace ropewalk;

template <class Data>
using View = Kokkos::View<Data, Kokkos::LayoutRight>;

/// Copies a list to where the kernels run.
View<int*> indices(const std::vector<int>& values) {
  View<int*> view("indices", values.size());
  Kokkos::deep_copy(view,
                    Kokkos::View<const int*, Kokkos::HostSpace>(values.data(), values.size()));
  return view;
}

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const Kokkos::DefaultExecutionSpace exec;

  const RopeConfig config = read_config(argc > 1 ? argv[1] : "config.json");
  const auto steps = make_phase_steps(exec, config.frequencies);
  const int q_heads = 8, kv_heads = 2;

  const View<bfloat16*> weight("weight", config.head_size);
  Kokkos::deep_copy(weight, 1);  // Stands in for the checkpoint's weights.
  const RmsNorm norm{.weight = weight, .epsilon = 1e-6};
  const RopeOptions options{.q_norm = norm, .k_norm = norm};

  const int pages = 3, page_size = 4;
  const View<bfloat16****> keys("keys", pages, page_size, kv_heads, config.head_size);
  const View<bfloat16****> values("values", pages, page_size, kv_heads, config.head_size);
  const auto cache = paged_cache(nhd_pages(keys), nhd_pages(values));
  const auto page_numbers = indices({2, 0, 1, -1});
  const View<int**> table(page_numbers.data(), 2, 2);  // [sequences, pages per sequence]

  // Stands in for the model's QKV projection.
  const auto project = [&](int tokens) {
    View<bfloat16**> qkv("qkv", tokens, (q_heads + 2 * kv_heads) * config.head_size);
    Kokkos::deep_copy(qkv, 0.5);
    return qkv;
  };

  {
    const auto qkv = project(8);
    const auto [q, k, v] = split_qkv(qkv, q_heads, kv_heads);
    const auto cu_seqlens = indices({0, 5, 8});
    const auto starts = indices({0, 0});
    const auto lengths = indices({5, 3});
    rope_and_cache(exec, q, k, v, computed_angles(steps, ragged_positions(cu_seqlens, starts)),
                   cache, block_table(table, lengths, cu_seqlens), options);
    exec.fence();
  }

  const auto qkv = project(2);
  const auto [q, k, v] = split_qkv(qkv, q_heads, kv_heads);
  const auto positions = indices({5, 3});
  const auto lengths = indices({6, 4});
  rope_and_cache(exec, q, k, v, computed_angles(steps, positions), cache,
                 block_table(table, lengths), options);

  const View<bfloat16***> k_back("k_back", 2, kv_heads, config.head_size);
  const View<bfloat16***> v_back("v_back", 2, kv_heads, config.head_size);
  const auto slots = indices({1, 7});
  gather_kv_cache(exec, k_back, v_back, cache, slot_mapping(slots));
  exec.fence();

  const auto found = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), k_back);
  const auto host_qkv = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), qkv);
  const auto rotated = split_qkv(host_qkv, q_heads, kv_heads).k;
  int wrong = 0;
  for (int t = 0; t < 2; ++t) {
    for (int h = 0; h < kv_heads; ++h) {
      for (int c = 0; c < config.head_size; ++c) wrong += found(t, h, c) != rotated(t, h, c);
    }
  }
  std::cout << "The new keys are " << (wrong == 0 ? "" : "NOT ") << "in slots 1 and 7.\n";
  return wrong == 0 ? 0 : 1;
}
