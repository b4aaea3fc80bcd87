// A call between two kernels of a Kokkos::Graph, which is built once and submitted at each step.
#include <Kokkos_Graph.hpp>
#include <cmath>
#include <ropewalk/ropewalk.hpp>

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  using Exec = Kokkos::DefaultExecutionSpace;
  const Exec exec;
  const Kokkos::View<float***, Kokkos::LayoutRight> q("q", 1, 1, 2);
  const Kokkos::View<int*> positions("positions", 1);
  const auto steps = ropewalk::make_phase_steps(exec, ropewalk::make_frequencies(2, 10000));
  const auto angles = ropewalk::computed_angles(steps, positions);
  const auto project = KOKKOS_LAMBDA(int token) {
    q(token, 0, 0) = 1;
    q(token, 0, 1) = 0;
  };
  const auto advance = KOKKOS_LAMBDA(int token) { ++positions(token); };

  const auto graph = Kokkos::Experimental::create_graph([&](const auto& root) {
    const auto projected = root.then_parallel_for("project", 1, project);
    const auto rotated = ropewalk::then_call(
        projected, exec, [=](const Exec& on) { ropewalk::apply_rope(on, q, angles); });
    rotated.then_parallel_for("advance", 1, advance);
  });
  for (int step = 0; step < 3; ++step) graph.submit();

  Kokkos::fence();
  const auto result = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), q);
  return std::abs(result(0, 0, 1) - std::sin(2.0)) < 1e-5 ? 0 : 1;
}
