// A batch, its backward pass, and a grid. The manual quotes these lines.
#include <cmath>
#include <ropewalk/ropewalk.hpp>

using namespace ropewalk;

template <class Data>
using View = Kokkos::View<Data, Kokkos::LayoutRight>;

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const Kokkos::DefaultExecutionSpace exec;
  const View<float****> q("q", 2, 4, 6, 32), k("k", 2, 1, 6, 32);  // [batch, heads, seq, width]
  const View<float****> q_out("q_out", 2, 4, 6, 32), dq("dq", 2, 4, 6, 32);
  const View<float*> weight("weight", 32), d_weight("d_weight", 32);
  const View<int*> positions("positions", 6);
  Kokkos::deep_copy(q, 3);
  Kokkos::deep_copy(weight, 1);
  Kokkos::deep_copy(dq, 1);
  const auto steps = make_phase_steps(exec, make_frequencies(32, 1e4));
  const auto angles = computed_angles(steps, positions);

  const RopeOptions options{.q_norm = RmsNorm{.weight = weight}};
  apply_rope(exec, into(bhsd(q_out), bhsd(q)), angles, options);

  const auto workspace = make_workspace(exec);
  apply_rope_backward(exec, bhsd(dq), angles, options,
                      {.q_norm = {.input = bhsd(q), .weight = d_weight}, .workspace = workspace});

  apply_rope(exec, bhsd(q), bhsd(k), computed_angles(steps, positions));

  const View<float***> coordinates("coordinates", 2, 1, 6);  // [axes, 1, seq]
  const GridFrequencies grid = make_grid_frequencies({16, 16}, 100);
  const auto grid_steps = make_phase_steps(exec, grid.frequencies);
  apply_rope(exec, bhsd(q), bhsd(k),
             computed_angles(grid_steps, grid_positions(coordinates, grid.axis_map)));

  // The norm makes every element 1, so a weight's gradient counts the heads of all tokens.
  const auto found = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), d_weight);
  return std::abs(found(0) - 2 * 4 * 6) < 1e-3 ? 0 : 1;
}
