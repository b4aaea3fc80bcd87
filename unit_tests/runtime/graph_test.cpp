#include <Kokkos_Graph.hpp>

#include "support/every_call.hpp"

namespace ropewalk::test {
namespace {

#if KOKKOS_VERSION >= 40700 && !defined(KOKKOS_ENABLE_SYCL)
ROPEWALK_SPACE_SUITE(KokkosGraph);

template <class Exec>
struct Double {
  Dense<bfloat16***, Exec> x;

  KOKKOS_FUNCTION void operator()(int token) const { x(token, 0, 0) *= 2; }
};

TYPED_TEST(KokkosGraph, CallsRunAtEachSubmitInTheOrderOfTheirNodes) {
  using Exec = TypeParam;
  const Exec exec;
  const EveryCall<Exec> in_graph;
  const EveryCall<Exec> direct;
  const Kokkos::RangePolicy<Exec> tokens(0, 2);
  const auto graph = Kokkos::Experimental::create_graph<Exec>([&](const auto& root) {
    const auto before = root.then_parallel_for("before", tokens, Double<Exec>{in_graph.k});
    then_call(before, exec, [in_graph](const Exec& on) {
      in_graph.run(on);
    }).then_parallel_for("after", tokens, Double<Exec>{in_graph.whole});
  });
  Kokkos::fence();
  EXPECT_EQ(in_graph.contents(), direct.contents());

  for (const std::int64_t first : {0, 5}) {
    for (const auto* calls : {&in_graph, &direct})
      Kokkos::deep_copy(calls->ids, indices<Exec>({first, 7}));
    graph.submit();
    Kokkos::parallel_for(tokens, Double<Exec>{direct.k});
    direct.run(exec);
    Kokkos::parallel_for(tokens, Double<Exec>{direct.whole});
    Kokkos::fence();
    EXPECT_EQ(in_graph.contents(), direct.contents());
  }
}

TYPED_TEST(KokkosGraph, ARefusedCallThrowsAndLeavesTheInstanceUsable) {
  using Exec = TypeParam;
  const Exec exec;
  const EveryCall<Exec> calls;
  const auto build_and_submit = [&] {
    Kokkos::Experimental::create_graph<Exec>([&](const auto& root) {
      then_call(root, exec, [calls](const Exec& on) { apply_hadamard(on, calls.q, 3); });
    }).submit();
  };
  EXPECT_THROW(build_and_submit(), Error);
  const auto before = calls.contents();
  calls.run(exec);
  exec.fence();
  EXPECT_NE(calls.contents(), before);
}
#else
TEST(KokkosGraph, Calls) { GTEST_SKIP() << "then_call needs Kokkos 4.7, and does not take SYCL"; }
#endif

}  // namespace
}  // namespace ropewalk::test
