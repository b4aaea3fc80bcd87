#include "python/gpu.hpp"

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <optional>
#include <ropewalk/ropewalk.hpp>

#include "plan/refuse.hpp"

#ifdef KOKKOS_ENABLE_CUDA
#include "arch/cuda_launch.hpp"
#include "python/cuda_scopes.hpp"
#include "python/gpu_copy.hpp"
#include "python/status_watcher.hpp"

namespace {
thread_local bool is_setting_up = false;
}

// Kokkos waits for the whole device as it starts, which would spoil a capture on any thread. All
// that it waits for is on the default stream. The linker sends a static Kokkos's calls here.
extern "C" cudaError_t __real_cudaDeviceSynchronize();
extern "C" cudaError_t __wrap_cudaDeviceSynchronize() {
  return is_setting_up ? cudaStreamSynchronize(cudaStreamLegacy) : __real_cudaDeviceSynchronize();
}
#endif

namespace ropewalk::python {

#ifdef KOKKOS_ENABLE_CUDA
namespace {

constexpr int kMostDroppedCopies = 64;

cudaStream_t stream_of(std::uintptr_t handle) { return reinterpret_cast<cudaStream_t>(handle); }

bool is_default(cudaStream_t stream) {
  return stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
}

bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus capture{};
  require_success(cudaStreamIsCapturing(stream, &capture));
  return capture != cudaStreamCaptureStatusNone;
}

cudaStream_t new_stream() {
  cudaStream_t stream{};
  require_success(cudaSetDevice(Kokkos::device_id()));
  require_success(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

struct SettingUp : KeepContext, BesideCaptures {
  SettingUp() { is_setting_up = true; }
  ~SettingUp() { is_setting_up = false; }
};

/// Making a Kokkos instance allocates and waits, so one instance takes each call's stream in turn.
/// The kernel then has that stream's capture, priority and context, as PyTorch's own do.
class CudaGpu : public Gpu {
 public:
  CudaGpu() {
    detail::Access::fills_with_nan(status_) = true;
    warm_up(exec_);
    exec_.fence();
  }

  void run(const Place& place, const Launch& launch) override;
  void check() override;
  void* address_of(SharedWords& words) override;
  void stop_watching() override { watcher_.reset(); }

 private:
  void run_on(cudaStream_t stream, const Place& place, const Launch& launch);
  [[noreturn]] void raise_bad_index();

  cudaStream_t own_stream_ = new_stream();
  CUcontext primary_ = current_context();
  Kokkos::Cuda exec_{own_stream_};
  Status status_;
  std::optional<StatusWatcher> watcher_{std::in_place, status_};
};

void CudaGpu::run(const Place& place, const Launch& launch) {
  if (place.gpu != exec_.cuda_device()) {
    detail::refuse("ropewalk", "the tensors are on cuda:", place.gpu,
                   ", but this process started ropewalk on cuda:", exec_.cuda_device(),
                   "; it needs one process for each GPU, and torch.cuda.set_device before the "
                   "first call, even one on the CPU");
  }
  const KeepContext caller;
  cudaStream_t stream = stream_of(place.stream);
  // A call belongs to a capture on any of its arrays' streams.
  for (const std::uintptr_t other : place.other_streams)
    if (is_capturing(stream_of(other))) stream = stream_of(other);
  if (caller.context() == primary_) return run_on(stream, place, launch);
  // A default stream is that of the current context, so Kokkos cannot reach a green context's.
  std::optional<StandIn> stand_in;
  if (is_default(stream) && caller.context() != nullptr && caller.device() == place.gpu)
    stand_in.emplace(stream);
  require_success(cudaSetDevice(place.gpu));
  run_on(stand_in ? stand_in->stream() : stream, place, launch);
}

void CudaGpu::run_on(cudaStream_t stream, const Place& place, const Launch& launch) {
  const detail::cuda::OnStream redirected(exec_, stream);
  const bool has_dropped_copies = dropped_copies() > kMostDroppedCopies;
  if ((has_dropped_copies || !status_.ok()) && !is_capturing(stream)) {
    if (!status_.ok()) raise_bad_index();
    free_dropped_copies();
  }
  // A graph is ordered by whoever launches it.
  if ((place.other_streams.empty() && !place.has_unknown_stream) || is_capturing(stream))
    return launch(detail::instance_of(exec_), &status_);
  for (const std::uintptr_t other : place.other_streams) order_after(stream_of(other), stream);
  launch(detail::instance_of(exec_), &status_);
  for (const std::uintptr_t other : place.other_streams) order_after(stream, stream_of(other));
  if (!place.has_unknown_stream) return;
  const BesideCaptures relaxed;
  require_success(cudaStreamSynchronize(stream));
}

void CudaGpu::raise_bad_index() {
  const BesideCaptures relaxed;
  detail::refuse<IndexError>("ropewalk", "in an earlier call on the GPU, ",
                             to_string(status_.take(exec_)));
}

void CudaGpu::check() {
  const KeepContext caller;
  require_success(cudaSetDevice(exec_.cuda_device()));
  require_success(cudaDeviceSynchronize());
  free_dropped_copies();
  if (!status_.ok()) raise_bad_index();
}

void* CudaGpu::address_of(SharedWords& words) {
  if (!words.on_gpu) words.on_gpu = upload(words.on_host, own_stream_);
  share_with_capture(words.on_gpu, exec_.cuda_stream());
  return words.on_gpu->data;
}

/// Kokkos would abort on a GPU that is older than all that it was compiled for.
bool has_kernels_for([[maybe_unused]] int gpu) {
#ifdef __CUDA_ARCH_LIST__
  int major = 0;
  int minor = 0;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, gpu);
  cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, gpu);
  return 100 * major + 10 * minor >= std::min({__CUDA_ARCH_LIST__});
#else
  return true;
#endif
}

cudaError_t looking_for_a_gpu() {
  static const cudaError_t result = [] {
    int count = 0;
    if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess) return error;
    for (int gpu = 0; gpu < count; ++gpu)
      if (has_kernels_for(gpu)) return cudaSuccess;
    return cudaErrorNoKernelImageForDevice;
  }();
  return result;
}

}  // namespace

bool is_gpu_missing() { return looking_for_a_gpu() != cudaSuccess; }

int current_gpu() {
  int current = 0;
  if (!is_gpu_missing()) require_success(cudaGetDevice(&current));
  return current;
}

bool is_capturing(const Place& place) {
  return place.is_gpu() && !is_gpu_missing() && is_capturing(stream_of(place.stream));
}

std::shared_ptr<void> set_up_beside_captures() { return std::make_shared<SettingUp>(); }
std::shared_ptr<void> wait_beside_captures() { return std::make_shared<BesideCaptures>(); }

bool is_cuda_healthy() { return cudaDeviceSynchronize() == cudaSuccess; }

void require_gpu_can_start(const Place& place) {
  if (is_gpu_missing()) {
    detail::refuse("ropewalk", "CUDA ", CUDART_VERSION / 1000,
                   ", which this package was built with, ",
                   "finds no GPU for it: ", cudaGetErrorString(looking_for_a_gpu()));
  }
  if (!is_capturing(place)) return;
  detail::refuse(
      "ropewalk",
      "its first call on the GPU cannot be captured; call ropewalk.warm_up() before the capture");
}

std::unique_ptr<Gpu> make_gpu() { return std::make_unique<CudaGpu>(); }
#else
bool is_gpu_missing() { return false; }
int current_gpu() { return 0; }
bool is_capturing(const Place& /*place*/) { return false; }
bool is_cuda_healthy() { return true; }
std::unique_ptr<Gpu> make_gpu() { return nullptr; }
std::shared_ptr<void> set_up_beside_captures() { return nullptr; }
std::shared_ptr<void> wait_beside_captures() { return nullptr; }

void require_gpu_can_start(const Place& /*place*/) {
  detail::refuse("ropewalk", "the tensors are on a GPU, but this package was built with Kokkos ",
                 kokkos_configuration(),
                 ", so the GPU was NOT used. To use it, run this in ropewalk's checkout: ",
                 "Kokkos_ROOT=/path/to/cuda/kokkos pip install .");
}
#endif

}  // namespace ropewalk::python
