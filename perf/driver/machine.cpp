#include "driver/machine.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <ropewalk/ropewalk.hpp>
#include <stdexcept>

#include "driver/graph_timer.hpp"
#include "fixtures/make_fixture.hpp"
#include "yardsticks/ceiling.hpp"
#include "yardsticks/plain_copy.hpp"

namespace ropewalk::perf {
namespace {

/// What follows the colon on the first line of a file that starts with `key`.
std::string field_in(const char* path, const std::string& key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return line.substr(line.find_first_not_of(": \t", line.find(':')));
  }
  return {};
}

std::int64_t free_host_bytes() {
  const std::string kib = field_in("/proc/meminfo", "MemAvailable");
  const std::int64_t available = kib.empty() ? std::int64_t{4} << 30 : std::stoll(kib) << 10;
  std::int64_t limit = 0;
  return std::ifstream("/sys/fs/cgroup/memory.max") >> limit ? std::min(limit, available)
                                                             : available;
}

/// All the level-3 caches, which several cores share.
std::int64_t host_cache_bytes() {
  std::map<std::string, std::int64_t> kib_by_cores;
  for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); ++cpu) {
    const std::string folder =
        "/sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/cache/index3/";
    std::string cores;
    if (std::ifstream(folder + "shared_cpu_list") >> cores)
      std::ifstream(folder + "size") >> kib_by_cores[cores];
  }
  std::int64_t bytes = 0;
  for (const auto& [cores, kib] : kib_by_cores) bytes += kib << 10;
  return bytes > 0 ? bytes : std::max<std::int64_t>(sysconf(_SC_LEVEL3_CACHE_SIZE), 32 << 20);
}

struct Nothing {
  KOKKOS_FUNCTION void operator()(int /*item*/) const {}
};

template <class Exec>
class KokkosMachine : public Machine {
 public:
  explicit KokkosMachine(const Exec& exec) : exec_(exec) {
    is_gpu = !kOnHost<Exec>;
    card = is_gpu ? "a GPU" : field_in("/proc/cpuinfo", "model name");
    backend = Exec::name();
    if (!is_gpu) backend += " on " + std::to_string(exec.concurrency()) + " thread(s)";
    method = "wall clock between fences";
    cache_bytes = host_cache_bytes();
    free_bytes = free_host_bytes();
    warm_up(exec);
  }

  std::unique_ptr<Fixture> make_fixture(const Case& shape, std::int64_t sets,
                                        std::uint64_t seed) override {
    const Setup<Exec> setup{exec_, shape, sets, seed};
#ifdef ROPEWALK_PERF_HAS_BLAS
    if (shape.with_blas) return make_layer_fixture(setup);
#endif
    return make_call_fixture(setup);
  }

  std::vector<double> time(const std::vector<Work>& calls, int samples) override {
    return clock(calls, samples, true);
  }

  std::vector<double> time_host(const std::vector<Work>& calls, int samples) override {
    return clock(calls, samples, false);
  }

  std::vector<Work> ways_to_move(const Moves& moves) override {
    std::vector<Work> ways = ceiling_kernels(exec_, moves);
#ifdef KOKKOS_ENABLE_SYCL
    // The others are tuned for GPUs, and trying them all takes SYCL's CPU device many minutes.
    if (!kOnHost<Exec> && Device().sycl_queue().get_device().is_cpu()) ways.resize(1);
#endif
    return ways;
  }

  Work plain_copy(char* to, const char* from, std::int64_t bytes) override {
    return [=, this] { copy_negated(exec_, to, from, bytes); };
  }

  std::shared_ptr<char> allocate(std::int64_t bytes) override {
    const Kokkos::View<char*, Exec> memory(
        Kokkos::view_alloc("perf::yardstick", Kokkos::WithoutInitializing), bytes);
    Kokkos::deep_copy(memory, 1);
    return {memory.data(), [memory](char*) {}};
  }

  void launch_nothing() override {
    static const std::string label = "perf::empty";
    Kokkos::parallel_for(label, Kokkos::RangePolicy<Exec>(exec_, 0, 1), Nothing{});
  }

 protected:
  [[nodiscard]] const Exec& exec() const { return exec_; }

 private:
  std::vector<double> clock(const std::vector<Work>& calls, int samples, bool waits) {
    std::vector<double> seconds;
    for (int sample = 0; sample <= samples; ++sample) {
      exec_.fence();
      const Kokkos::Timer timer;
      for (const Work& call : calls) call();
      if (waits) exec_.fence();
      if (sample > 0) seconds.push_back(timer.seconds());
    }
    exec_.fence();
    return seconds;
  }

  Exec exec_;
};

#ifdef KOKKOS_ENABLE_CUDA
class CudaMachine : public KokkosMachine<Kokkos::Cuda> {
 public:
  // The default stream cannot be captured.
  CudaMachine() : KokkosMachine(Kokkos::Experimental::partition_space(Kokkos::Cuda(), 1)[0]) {
    card = exec().cuda_device_prop().name;
    architecture = "sm_" + std::to_string(10 * exec().cuda_device_prop().major +
                                          exec().cuda_device_prop().minor);
    cache_bytes = exec().cuda_device_prop().l2CacheSize;
    other_data_ = decltype(other_data_)("perf::other_data", 4 * cache_bytes / sizeof(int));
    std::size_t free = 0;
    std::size_t total = 0;
    require_success(cudaMemGetInfo(&free, &total));
    free_bytes = static_cast<std::int64_t>(free);
    // Kokkos fences around each kernel for a loaded tool, which a capture forbids.
    uses_graphs_ = !Kokkos::Tools::profileLibraryLoaded();
    if (uses_graphs_) method = "CUDA graph replays between events";
  }

  std::vector<double> time(const std::vector<Work>& calls, int samples) override {
    // A model's earlier kernels fill the cache too. Without this, the methods' order would count.
    Kokkos::deep_copy(exec(), other_data_, 1);
    return uses_graphs_ ? time_graph(exec().cuda_stream(), calls, samples)
                        : KokkosMachine::time(calls, samples);
  }

 private:
  Kokkos::View<int*, Kokkos::Cuda> other_data_;
  bool uses_graphs_;
};
#endif

}  // namespace

std::unique_ptr<Machine> make_machine(bool on_cpu) {
  if (on_cpu) return std::make_unique<KokkosMachine<Host>>(Host());
#ifdef KOKKOS_ENABLE_CUDA
  return std::make_unique<CudaMachine>();
#else
  return std::make_unique<KokkosMachine<Device>>(Device());
#endif
}

}  // namespace ropewalk::perf
