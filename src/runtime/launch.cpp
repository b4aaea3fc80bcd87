#include "runtime/launch.hpp"

#include <cstdint>
#include <vector>

#include "kernels/cpu/job.hpp"
#include "kernels/cpu/page_copy.hpp"
#include "kernels/cpu/parts.hpp"
#include "kernels/gradient_sums.hpp"
#include "plan/refuse.hpp"
#include "plan/types.hpp"
#include "ropewalk/detail/entry_points.hpp"
#include "ropewalk/detail/kokkos_compat.hpp"
#include "runtime/report.hpp"

#ifdef ROPEWALK_HAS_DEVICE
#include "kernels/gpu/launch.hpp"
#include "runtime/gpu_objects.hpp"
#endif

namespace ropewalk::detail {
namespace {

template <class Exec>
const Exec& as(const Instance& on) {
  return *static_cast<const Exec*>(on.space);
}

void report_bad_indices(const std::string& label, const Plan& plan) {
  if (plan.status == nullptr) return throw_at_bad_index(label, plan);
  const Lookups<std::int64_t> lookups(plan);
  for (std::int64_t token = 0; token < plan.tokens; ++token) {
    if (const Fault fault = lookups.fault_of(token)) record(*plan.status, token, fault);
  }
}

/// These backends finish a parallel_for before they return, so `body` may refer to this stack.
template <class Exec, class Body>
void for_each_on_host(const Instance& on, const std::string& label, std::int64_t count,
                      const Body& body) {
  Kokkos::parallel_for(
      label, Kokkos::RangePolicy<Exec, Kokkos::IndexType<std::int64_t>>(as<Exec>(on), 0, count),
      body);
}

template <class Exec>
void launch_on_host(const Instance& on, const std::string& label, Plan& plan) {
  report_bad_indices(label, plan);
  const CpuJob job = prepare_cpu_job(plan);
  const int threads = as<Exec>(on).concurrency();
  for_each_on_host<Exec>(on, label, threads, [&](std::int64_t part) {
    run_part(job, static_cast<int>(part), threads);
  });
}

template <class Exec>
void launch_on_host(const Instance& on, const std::string& label, Backward& backward) {
  report_bad_indices(label, backward.plan);
  const BackwardSlice run = prepare_cpu_backward(backward);
  const Lookups<std::int64_t> lookups(backward.plan);
  for_each_on_host<Exec>(on, label, backward.slices, [&](std::int64_t slice) {
    const cpu::DefaultFloatingPoint ieee;
    run(backward, lookups, slice);
  });
  const GradientSums sums(backward);
  if (sums.groups() == 0) return;
  for_each_on_host<Exec>(on, label, sums.groups(), [&](std::int64_t group) {
    const cpu::DefaultFloatingPoint ieee;
    sums.add_up(static_cast<std::uint32_t>(group));
  });
}

template <class Exec>
void launch_on_host(const Instance& on, const std::string& label, PageCopy& copy) {
  const std::vector<Fault> faults = find_bad_pairs(label, copy);
  for (std::int64_t pair = 0; pair < copy.pairs; ++pair) {
    if (faults[pair]) record(*copy.status, pair, faults[pair]);
  }
  for_each_on_host<Exec>(on, label, copy.pairs, [&](std::int64_t pair) {
    if (!faults[pair]) copy_page(copy, PagePair::at(copy, pair));
  });
}

#ifdef ROPEWALK_HAS_DEVICE
/// Also turns the overlap off where there can be none.
const GpuSpace& gpu_of(const Instance& on, Overlap& overlap) {
  const auto& exec = as<GpuSpace>(on);
  if (overlap != Overlap::off && !gpu_backend::can_overlap(exec)) overlap = Overlap::off;
  return exec;
}

void launch_on_device(const Instance& on, const std::string& label, Plan& plan) {
  const GpuSpace& exec = gpu_of(on, plan.overlap);
  launch_chosen_kernel(plan, gpu_size(exec), [&](auto element, auto object, std::size_t entry) {
    ForwardKernels<decltype(element), decltype(object)::value>::launch(exec, label, plan, entry);
  });
}

void launch_on_device(const Instance& on, const std::string& label, Backward& backward) {
  const GpuSpace& exec = gpu_of(on, backward.plan.overlap);
  visit_element(backward.plan.type, [&]<class T>(T /*element*/) {
    if constexpr (sizeof(T) > 1) BackwardKernels<T>::launch(exec, label, backward);
  });
}

void launch_on_device(const Instance& on, const std::string& label, PageCopy& copy) {
  PageCopyKernels::launch(gpu_of(on, copy.overlap), label, copy);
}

template <class T>
void warm_up_type(const GpuSpace& exec) {
  for_each_object<T>(
      [&](auto object) { ForwardKernels<T, decltype(object)::value>::warm_up(exec); });
  if constexpr (sizeof(T) > 1) BackwardKernels<T>::warm_up(exec);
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

void launch(const Instance& on, const std::string& label, Backward& backward) {
  launch_on_its_backend(on, label, backward);
}

void warm_up([[maybe_unused]] const Instance& on) {
#ifdef ROPEWALK_HAS_DEVICE
  if (on.backend != Backend::device) return;
  for (const Type type :
       {Type::bits8, Type::float16, Type::bfloat16, Type::float32, Type::float64}) {
    visit_element(type, [&]<class T>(T /*element*/) { warm_up_type<T>(as<GpuSpace>(on)); });
  }
  PageCopyKernels::warm_up(as<GpuSpace>(on));
#endif
}

}  // namespace ropewalk::detail
