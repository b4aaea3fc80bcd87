#include <ropewalk/ropewalk.hpp>

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const Kokkos::DefaultExecutionSpace exec;
  using Heads = Kokkos::View<ropewalk::bfloat16***, Kokkos::LayoutRight>;
  const Heads q("q", 16, 32, 128), k("k", 16, 8, 128);  // [tokens, heads, head_size]
  const Kokkos::View<int*> positions("positions", 16);
  const auto table = ropewalk::make_table(exec, ropewalk::make_frequencies(128, 10000), 4096);
  ropewalk::apply_rope(exec, q, k, ropewalk::table_angles(table, positions));
  exec.fence();
}
