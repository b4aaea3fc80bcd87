// Nothing here compiles. ExpectErrors.cmake looks for each message in the compiler's output.
#include <ropewalk/ropewalk.hpp>

using namespace ropewalk;
using Kokkos::View;

#ifndef ROPEWALK_MISUSE_TYPES
void misuse(const Kokkos::DefaultExecutionSpace& exec, const View<float***>& q,
            const View<float**>& table, const View<int*>& ids) {
  const auto angles = table_angles(table, ids);
  // error: operands must have rank 3
  apply_rope(exec, table, angles);
  // error: an output must not be a View of const
  apply_rope(exec, View<const float***>(q), angles);
  // error: activations must be float16, bfloat16, float or double
  apply_rope(exec, View<int***>(), angles);
  // error: positions must have rank 1
  table_angles(table, View<int***>());
  // error: indices must be integers of 32 or 64 bits
  slot_mapping(View<float*>());
  // error: for fractions use grid_positions
  table_angles(table, View<float*>());
  // error: a norm's input must have rank 3
  [[maybe_unused]] const NormGradients gradients{.input = View<float****>()};
  // error: a cache that is written must not be made of const Views
  write_kv_cache(exec, q, q, mla_cache(View<const float***>(q), 1), slot_mapping(ids));
  // error: a table must have rank 2
  table_angles(q, ids);
  // error: the first argument must be an execution space instance
  warm_up(q);
#ifdef KOKKOS_ENABLE_CUDA
  // CUDA error: the execution space cannot reach
  apply_rope(Kokkos::DefaultHostExecutionSpace(), q, angles);
#endif
}
#else
// After one of these errors, nvcc would no longer look into the calls above.
void misuse_types(const View<float***>& q) {
  // type error: only fp8 Views take a scale
  scaled(q, View<float*>());
  // type error: pages must have rank 4
  nhd_pages(q);
  // type error: too little room for the Views
  detail::Allocations<5>::joined(detail::Allocations<3>(), detail::Allocations<3>());
  // type error: a batch must have rank 4
  bhsd(q);
}
#endif
