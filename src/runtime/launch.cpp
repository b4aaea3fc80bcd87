#include "runtime/launch.hpp"

#include <cstdint>

#include "kernels/cpu/job.hpp"
#include "kernels/cpu/shares.hpp"
#include "plan/refuse.hpp"
#include "plan/types.hpp"
#include "ropewalk/detail/entry_points.hpp"
#include "ropewalk/detail/kokkos_compat.hpp"
#include "runtime/kokkos_gpu.hpp"
#include "runtime/report.hpp"

namespace ropewalk::detail {
namespace {

template <class Exec>
const Exec& as(const Instance& on) {
  return *static_cast<const Exec*>(on.space);
}

template <class Exec>
void launch_on_host(const Instance& on, const std::string& label, Plan& plan) {
  if (plan.status == nullptr) throw_at_bad_index(label, plan);
  const CpuJob job = prepare_cpu_job(plan);
  for (std::int64_t token = 0; plan.status != nullptr && token < plan.tokens; ++token) {
    if (const Fault fault = job.lookups.fault_of(token)) record(*plan.status, token, fault);
  }
  const int threads = as<Exec>(on).concurrency();
  // These backends finish a parallel_for before they return, so the job can stay on this stack.
  Kokkos::parallel_for(label,
                       Kokkos::RangePolicy<Exec, Kokkos::IndexType<int>>(as<Exec>(on), 0, threads),
                       [&](int share) { run_share(job, share, threads); });
}

}  // namespace

void launch(const Instance& on, const std::string& label, Plan& plan) {
  switch (on.backend) {
#ifdef KOKKOS_ENABLE_SERIAL
    case Backend::serial: return launch_on_host<Kokkos::Serial>(on, label, plan);
#endif
#ifdef KOKKOS_ENABLE_OPENMP
    case Backend::openmp: return launch_on_host<Kokkos::OpenMP>(on, label, plan);
#endif
#ifdef KOKKOS_ENABLE_THREADS
    case Backend::threads: return launch_on_host<Kokkos::Threads>(on, label, plan);
#endif
#ifdef ROPEWALK_HAS_DEVICE
    case Backend::device:
      return visit_element(plan.type, [&]<class T>(T /*element*/) {
        GpuKernels<T>::launch(as<Kokkos::DefaultExecutionSpace>(on), label, plan);
      });
#endif
    default: refuse(label, "the library was not built for this execution space");
  }
}

void warm_up([[maybe_unused]] const Instance& on) {
#ifdef ROPEWALK_HAS_DEVICE
  if (on.backend != Backend::device) return;
  for (const Type type :
       {Type::bits8, Type::float16, Type::bfloat16, Type::float32, Type::float64}) {
    visit_element(type, [&]<class T>(T /*element*/) {
      GpuKernels<T>::warm_up(as<Kokkos::DefaultExecutionSpace>(on));
    });
  }
#endif
}

}  // namespace ropewalk::detail
