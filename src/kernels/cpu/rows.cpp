// Compiled once for each ROPEWALK_INSTRUCTION_SET but AVX-512.
#include "kernels/cpu/rows.hpp"

#include "kernels/angles.hpp"
#include "kernels/cpu/own_variant.hpp"
#include "kernels/row_steps.hpp"
#include "plan/types.hpp"

namespace ropewalk::detail {
namespace {

using AllIndices = Lookups<std::int64_t>::Found;

struct OneThread {
  static constexpr bool kAddsPairwise = false;

  static std::uint32_t size() { return 1; }

  template <class Body>
  static void for_each(std::uint32_t outer, std::uint32_t inner, const Body& body) {
    for (std::uint32_t i = 0; i < outer; ++i) {
      for (std::uint32_t j = 0; j < inner; ++j) body(i, j);
    }
  }
};

template <class T, int N, StepAxis S>
__attribute__((noinline, flatten)) void run_steps(const Plan& plan, const Tensor& tensor,
                                                  std::int64_t token, const AllIndices& found) {
  using V = OwnVariant<T, N, angles_for(S), CacheAxis::any, S, false, true>;
  RowScratch<T, N> scratch;
  RowSteps<V, OneThread, AnglesFor<V>, AllIndices>{
      OneThread{}, scratch, TensorSteps<V>(tensor), AnglesFor<V>(plan.rotation), found, token}
      .run(tensor.heads);
}

template <class T, int N>
auto steps_for(StepAxis steps) {
  if (steps == StepAxis::shift) return run_steps<T, N, StepAxis::shift>;
  if (steps == StepAxis::gather_groups) return run_steps<T, N, StepAxis::gather_groups>;
  return run_steps<T, N, StepAxis::extended>;
}

}  // namespace

template <>
void run_rows<kSet>(const Plan& plan, const CpuTensor& work, int widest, std::int64_t token,
                    const AllIndices& found) {
  visit_element(plan.type, [&]<class T>(T /*element*/) {
    if constexpr (sizeof(T) > 1) {
      constexpr int pack = kRowPack<T>;
      const auto run =
          widest >= pack ? steps_for<T, pack>(work.steps) : steps_for<T, 1>(work.steps);
      run(plan, work.tensor, token, found);
    }
  });
}

}  // namespace ropewalk::detail
