#include "runtime/launch.hpp"

#include <cstdint>
#include <vector>

#include "kernels/cpu/job.hpp"
#include "kernels/cpu/page_copy.hpp"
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

template <class Exec>
void launch_on_host(const Instance& on, const std::string& label, PageCopy& copy) {
  const std::vector<Fault> faults = find_bad_pairs(label, copy);
  for (std::int64_t pair = 0; pair < copy.pairs; ++pair) {
    if (faults[pair]) record(*copy.status, pair, faults[pair]);
  }
  Kokkos::parallel_for(
      label,
      Kokkos::RangePolicy<Exec, Kokkos::IndexType<std::int64_t>>(as<Exec>(on), 0, copy.pairs),
      [&](std::int64_t pair) {
        if (!faults[pair]) copy_page(copy, PagePair::at(copy, pair));
      });
}

#ifdef ROPEWALK_HAS_DEVICE
void launch_on_device(const Instance& on, const std::string& label, Plan& plan) {
  visit_element(plan.type, [&]<class T>(T /*element*/) {
    GpuKernels<T>::launch(as<Kokkos::DefaultExecutionSpace>(on), label, plan);
  });
}

void launch_on_device(const Instance& on, const std::string& label, PageCopy& copy) {
  launch_page_copy(as<Kokkos::DefaultExecutionSpace>(on), label, copy);
}
#endif

template <class Work>
void launch_on_its_backend(const Instance& on, const std::string& label, Work& work) {
  switch (on.backend) {
#ifdef KOKKOS_ENABLE_SERIAL
    case Backend::serial: return launch_on_host<Kokkos::Serial>(on, label, work);
#endif
#ifdef KOKKOS_ENABLE_OPENMP
    case Backend::openmp: return launch_on_host<Kokkos::OpenMP>(on, label, work);
#endif
#ifdef KOKKOS_ENABLE_THREADS
    case Backend::threads: return launch_on_host<Kokkos::Threads>(on, label, work);
#endif
#ifdef ROPEWALK_HAS_DEVICE
    case Backend::device: return launch_on_device(on, label, work);
#endif
    default: refuse(label, "the library was not built for this execution space");
  }
}

}  // namespace

void launch(const Instance& on, const std::string& label, Plan& plan) {
  launch_on_its_backend(on, label, plan);
}

void launch(const Instance& on, const std::string& label, PageCopy& copy) {
  launch_on_its_backend(on, label, copy);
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
