#include "python/runtime.hpp"

#include <Kokkos_Core.hpp>
#include <cstdlib>
#include <memory>
#include <optional>
#include <ropewalk/ropewalk.hpp>
#include <tuple>

#include "built_with.hpp"
#include "plan/refuse.hpp"
#include "python/gpu.hpp"

#ifdef KOKKOS_ENABLE_OPENMP
#include <omp.h>
#endif

namespace ropewalk::python {
namespace {

struct Runtime {
  bool owns_kokkos = false;
  std::optional<Kokkos::DefaultHostExecutionSpace> host;
  std::unique_ptr<Gpu> gpu;
};

// Only for the thread that exits. An exit handler may still wait for another thread's call.
thread_local bool has_stopped = false;

// Never destroyed: stop() releases what it can while Python and CUDA are still there.
Runtime& runtime() {
  static auto* const state = new Runtime;
  return *state;
}

#ifdef KOKKOS_ENABLE_CUDA
// Kokkos::initialize would abort without a GPU. These are its steps for the host alone.
void start_without_gpu() {
  const auto settings = Kokkos::InitializationSettings().set_disable_warnings(true);
  Kokkos::Impl::pre_initialize(settings);
  Kokkos::DefaultHostExecutionSpace::impl_initialize(settings);
  Kokkos::Impl::post_initialize(settings);
}

void stop_without_gpu() {
  Kokkos::Impl::pre_finalize();
  Kokkos::DefaultHostExecutionSpace::impl_finalize();
  Kokkos::Impl::post_finalize();
}
#else
void start_without_gpu() {}
void stop_without_gpu() {}
#endif

void start_kokkos([[maybe_unused]] const Place& place) {
  if (is_gpu_missing()) return start_without_gpu();
  const auto set_up = set_up_beside_captures();
#if KOKKOS_VERSION >= 30700
  auto settings = Kokkos::InitializationSettings().set_disable_warnings(true);
#ifdef KOKKOS_ENABLE_CUDA
  settings.set_device_id(place.is_gpu() ? place.gpu : current_gpu());
#endif
#else
  const Kokkos::InitArguments settings(-1, -1, -1, true);
#endif
  Kokkos::initialize(settings);
}

void start(Runtime& state, const Place& place) {
  if (state.host) return;
  state.owns_kokkos = !Kokkos::is_initialized();
  if (state.owns_kokkos) start_kokkos(place);
  state.host.emplace();
}

struct Nothing {
  KOKKOS_FUNCTION void operator()(int /*item*/) const {}
};

template <class Exec>
void launch_nothing_on(const detail::Instance& on, int times) {
  const std::string label = "ropewalk::nothing";
  const Exec& exec = *static_cast<const Exec*>(on.space);
  for (int i = 0; i < times; ++i)
    Kokkos::parallel_for(label, Kokkos::RangePolicy<Exec>(exec, 0, 1), Nothing{});
}

}  // namespace

void run(const Place& place, const Launch& launch) {
  Runtime& state = runtime();
  if (has_stopped) detail::refuse("ropewalk", "it has stopped, since Python is exiting");
  if (place.is_gpu() && !state.gpu) require_gpu_can_start(place);
  start(state, place);
  if (!place.is_gpu()) return launch(detail::instance_of(*state.host), nullptr);
  if (!state.gpu) {
    const auto set_up = set_up_beside_captures();
    state.gpu = make_gpu();
    // In case stop() does not get so far, and before CUDA's own handler frees what is watched.
    std::atexit([] {
      if (runtime().gpu) runtime().gpu->stop_watching();
    });
  }
  state.gpu->run(place, launch);
}

void run_blocking(const char* operation, const Place& place, const Launch& launch) {
  if (is_capturing(place))
    detail::refuse(operation, "it waits for the GPU, so it cannot be captured");
  run(place, [&](const detail::Instance& on, Status* status) {
    const auto waiting = place.is_gpu() ? wait_beside_captures() : nullptr;
    launch(on, status);
  });
}

void launch_nothing(const Place& place, int times) {
  run(place, [&](const detail::Instance& on, Status* /*status*/) {
    if (place.is_gpu()) return launch_nothing_on<Kokkos::DefaultExecutionSpace>(on, times);
    launch_nothing_on<Kokkos::DefaultHostExecutionSpace>(on, times);
  });
}

void check() {
  Runtime& state = runtime();
  if (state.gpu) state.gpu->check();
}

detail::Array use_words(SharedWords& words, std::int64_t rows, const Place& place) {
  void* data = place.is_gpu() ? runtime().gpu->address_of(words) : words.on_host.data();
  const std::int64_t row = std::ssize(words.on_host) / rows;
  return {data, detail::Type::bits64, {!place.is_gpu(), place.is_gpu()}, 2, {rows, row}, {row, 1}};
}

void release_host_threads() {
#ifdef KOKKOS_ENABLE_OPENMP
  omp_pause_resource_all(omp_pause_soft);
#endif
}

void forget_gpu() { std::ignore = runtime().gpu.release(); }

void stop_this_thread() { has_stopped = true; }

void stop() {
  Runtime& state = runtime();
  // After a CUDA failure, Kokkos would abort here and hide the error that caused it.
  if (!state.host || (!is_gpu_missing() && !is_cuda_healthy())) return;
  state.gpu.reset();
  state.host.reset();
  if (!state.owns_kokkos) return;
  is_gpu_missing() ? stop_without_gpu() : Kokkos::finalize();
}

std::string kokkos_configuration() { return ROPEWALK_KOKKOS; }

}  // namespace ropewalk::python
