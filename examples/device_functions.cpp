// The smallest use of <ropewalk/device.hpp>: each thread normalises and rotates one head.
#include <cstdio>
#include <cstring>
#include <ropewalk/device.hpp>
#include <ropewalk/ropewalk.hpp>

using Exec = Kokkos::DefaultExecutionSpace;
using Heads = Kokkos::View<float***, Kokkos::LayoutRight>;  // [tokens, heads, head_size]
using Steps = ropewalk::PhaseSteps<Exec::memory_space>;

void normalise_and_rotate(const Exec& exec, const Heads& q, const Steps& steps,
                          const Kokkos::View<int*>& positions) {
  const int heads = q.extent_int(1);
  Kokkos::parallel_for(
      "my_kernel", Kokkos::RangePolicy<Exec>(exec, 0, q.extent(0) * heads), KOKKOS_LAMBDA(int i) {
        const auto head = Kokkos::subview(q, i / heads, i % heads, Kokkos::ALL);
        ropewalk::device::rms_norm(head, 1e-6);
        ropewalk::device::rotate(head, ropewalk::device::angles_at(steps, positions(i / heads)));
      });
}

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const Exec exec;
  const Steps steps = ropewalk::make_phase_steps(exec, ropewalk::make_frequencies(64, 10000));
  const Kokkos::View<int*> positions("positions", 2);
  const Heads mine("mine", 2, 4, 64), theirs("theirs", 2, 4, 64);
  Kokkos::deep_copy(positions, 1000);
  Kokkos::deep_copy(mine, 0.3F);
  Kokkos::deep_copy(theirs, 0.3F);

  normalise_and_rotate(exec, mine, steps, positions);
  ropewalk::apply_rope(exec, theirs, ropewalk::computed_angles(steps, positions),
                       {.q_norm = ropewalk::RmsNorm{.epsilon = 1e-6}});
  exec.fence();

  const auto a = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), mine);
  const auto b = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), theirs);
  const bool same = std::memcmp(a.data(), b.data(), a.size() * sizeof(float)) == 0;
  std::printf("The kernel and apply_rope %s.\n", same ? "give the same bits" : "DIFFER");
  return same ? 0 : 1;
}
