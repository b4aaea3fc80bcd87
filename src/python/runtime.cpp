#include "python/runtime.hpp"

#include <Kokkos_Core.hpp>
#include <map>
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

struct KeptSteps {
  std::vector<std::uint64_t> words;
  std::int64_t sets;
  void* on_gpu = nullptr;
};

struct Runtime {
  bool owns_kokkos = false;
  std::optional<Kokkos::DefaultHostExecutionSpace> host;
  std::unique_ptr<Gpu> gpu;
  std::map<std::int64_t, KeptSteps> steps;
};

// Only for the thread that exits. An exit handler may still wait for another thread's call.
thread_local bool has_stopped = false;

// Never destroyed: stop() releases what it can while Python and CUDA are still there.
Runtime& runtime() {
  static auto* const state = new Runtime;
  return *state;
}

void start(Runtime& state, const Place& place) {
  if (state.host) return;
  const auto device = restore_device_afterwards();
  if (!Kokkos::is_initialized()) {
    const int gpu = gpu_for_kokkos(place);
#if KOKKOS_VERSION >= 30700
    auto settings = Kokkos::InitializationSettings().set_disable_warnings(true);
    if (gpu >= 0) settings.set_device_id(gpu);
#else
    const Kokkos::InitArguments settings(-1, -1, gpu, true);
#endif
    Kokkos::initialize(settings);
    state.owns_kokkos = true;
  }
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
    const auto device = restore_device_afterwards();
    state.gpu = make_gpu();
  }
  state.gpu->run(place, launch);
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

std::int64_t keep_phase_steps(const std::vector<Frequencies>& sets) {
  KeptSteps kept{detail::phase_steps(sets), static_cast<std::int64_t>(sets.size())};
  // FNV-1a: the same frequencies get the same number in every process.
  auto hash = static_cast<std::uint64_t>(kept.sets) ^ 0xcbf29ce484222325U;
  for (const std::uint64_t word : kept.words) {
    for (int shift = 0; shift < 64; shift += 8)
      hash = (hash ^ (word >> shift & 0xff)) * 0x100000001b3U;
  }
  Runtime& state = runtime();
  auto number = static_cast<std::int64_t>(hash >> 2);
  while (state.steps.try_emplace(number, kept).first->second.words != kept.words) ++number;
  return number;
}

void use_phase_steps(std::int64_t number, const Place& place, detail::AngleSource& angles) {
  Runtime& state = runtime();
  const auto found = state.steps.find(number);
  if (found == state.steps.end()) {
    detail::refuse("ropewalk",
                   "these angles are from another process; make their Rope in this one");
  }
  KeptSteps& kept = found->second;
  if (place.is_gpu() && kept.on_gpu == nullptr) {
    kept.on_gpu = state.gpu->upload(kept.words.data(), kept.words.size() * sizeof(std::uint64_t));
  }
  auto* words = place.is_gpu() ? static_cast<std::uint64_t*>(kept.on_gpu) : kept.words.data();
  const std::int64_t row = static_cast<std::int64_t>(kept.words.size()) / kept.sets;
  const detail::Reach reach{!place.is_gpu(), place.is_gpu()};
  angles.steps = {words, detail::Type::bits64, reach, 2, {kept.sets, row}, {row, 1}};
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
  if (!state.host || !is_cuda_healthy()) return;
  state.gpu.reset();
  state.host.reset();
  if (state.owns_kokkos) Kokkos::finalize();
}

std::string kokkos_configuration() { return ROPEWALK_KOKKOS; }

}  // namespace ropewalk::python
