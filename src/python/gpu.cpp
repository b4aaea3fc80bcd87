#include "python/gpu.hpp"

#include <Kokkos_Core.hpp>
#include <map>
#include <optional>
#include <ropewalk/ropewalk.hpp>
#include <stdexcept>

#include "plan/refuse.hpp"

#ifdef KOKKOS_ENABLE_CUDA
#include "ropewalk/detail/arch/cuda_overlap.hpp"
#endif

namespace ropewalk::python {

#ifdef KOKKOS_ENABLE_CUDA
namespace {

void require_success(cudaError_t result) {
  if (result == cudaSuccess) return;
  throw std::runtime_error(detail::text("ropewalk: CUDA failed: ", cudaGetErrorString(result)));
}

cudaStream_t stream_of(const Place& place) { return reinterpret_cast<cudaStream_t>(place.stream); }

bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus capture{};
  require_success(cudaStreamIsCapturing(stream, &capture));
  return capture != cudaStreamCaptureStatusNone;
}

cudaStream_t new_stream() {
  cudaStream_t stream{};
  require_success(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

/// Kokkos changes the thread's current device, and PyTorch expects it back.
class OnDevice {
 public:
  explicit OnDevice(int device) : device_(device) {
    require_success(cudaGetDevice(&earlier_));
    if (earlier_ != device_) require_success(cudaSetDevice(device_));
  }
  ~OnDevice() {
    if (earlier_ != device_) cudaSetDevice(earlier_);
  }

 private:
  int device_;
  int earlier_ = 0;
};

class CudaGpu : public Gpu {
 public:
  CudaGpu();
  void run(const Place& place, const Launch& launch) override;
  void check() override;
  void* upload(const void* bytes, std::size_t size) override;

 private:
  void run_beside(cudaStream_t stream, const Launch& launch);

  Status status_;
  std::map<cudaStream_t, Kokkos::Cuda> instances_;
  std::optional<Kokkos::Cuda> spare_;
  cudaStream_t upload_stream_{};
  cudaEvent_t link_{};
};

CudaGpu::CudaGpu() {
  const OnDevice guard(Kokkos::device_id());
  spare_.emplace(new_stream());
  upload_stream_ = new_stream();
  require_success(cudaEventCreateWithFlags(&link_, cudaEventDisableTiming));
  warm_up(*spare_);
  spare_->fence();
}

void CudaGpu::run(const Place& place, const Launch& launch) {
  if (place.gpu != spare_->cuda_device()) {
    detail::refuse("ropewalk", "the tensors are on cuda:", place.gpu,
                   ", but this process started ropewalk on cuda:", spare_->cuda_device(),
                   "; it needs one process for each GPU, and torch.cuda.set_device before the "
                   "first call, even one on the CPU");
  }
  const OnDevice guard(place.gpu);
  const cudaStream_t stream = stream_of(place);
  if (!status_.ok() && !is_capturing(stream)) check();
  auto known = instances_.find(stream);
  if (known == instances_.end()) {
    // Making an instance allocates, which a capture forbids.
    if (is_capturing(stream)) return run_beside(stream, launch);
    known = instances_.emplace(stream, Kokkos::Cuda(stream)).first;
  }
  launch(detail::instance_of(known->second), &status_);
}

/// Forks the capture onto the spare stream and joins it again, which leaves one plain graph node.
void CudaGpu::run_beside(cudaStream_t stream, const Launch& launch) {
  const auto follow = [&](cudaStream_t later, cudaStream_t earlier) {
    require_success(cudaEventRecord(link_, earlier));
    require_success(cudaStreamWaitEvent(later, link_));
    detail::cuda::follow_only(later, earlier);
  };
  follow(spare_->cuda_stream(), stream);
  try {
    launch(detail::instance_of(*spare_), &status_);
  } catch (...) {
    follow(stream, spare_->cuda_stream());
    throw;
  }
  follow(stream, spare_->cuda_stream());
}

void CudaGpu::check() {
  const OnDevice guard(spare_->cuda_device());
  require_success(cudaDeviceSynchronize());
  if (status_.ok()) return;
  detail::refuse<IndexError>("ropewalk", "in an earlier call on the GPU, ",
                             to_string(status_.take(*spare_)));
}

void* CudaGpu::upload(const void* bytes, std::size_t size) {
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  require_success(cudaThreadExchangeStreamCaptureMode(&mode));
  void* copy = nullptr;
  cudaError_t result = cudaMalloc(&copy, size);
  if (result == cudaSuccess)
    result = cudaMemcpyAsync(copy, bytes, size, cudaMemcpyHostToDevice, upload_stream_);
  if (result == cudaSuccess) result = cudaStreamSynchronize(upload_stream_);
  cudaThreadExchangeStreamCaptureMode(&mode);
  require_success(result);
  return copy;
}

}  // namespace

int gpu_for_kokkos(const Place& first_call) {
  int current = 0;
  require_success(cudaGetDevice(&current));
  return first_call.is_gpu() ? first_call.gpu : current;
}

std::shared_ptr<void> restore_device_afterwards() {
  int device = 0;
  require_success(cudaGetDevice(&device));
  const auto restore = [device](void* /*nothing*/) {
    int now = 0;
    if (cudaGetDevice(&now) == cudaSuccess && now != device) cudaSetDevice(device);
  };
  return std::shared_ptr<void>(nullptr, restore);
}

bool is_cuda_healthy() { return cudaDeviceSynchronize() == cudaSuccess; }

void require_gpu_can_start(const Place& place) {
  if (!is_capturing(stream_of(place))) return;
  detail::refuse(
      "ropewalk",
      "its first call on the GPU cannot be captured; call ropewalk.warm_up() before the capture");
}

std::unique_ptr<Gpu> make_gpu() { return std::make_unique<CudaGpu>(); }
#else
int gpu_for_kokkos(const Place& /*first_call*/) { return -1; }
bool is_cuda_healthy() { return true; }
std::unique_ptr<Gpu> make_gpu() { return nullptr; }
std::shared_ptr<void> restore_device_afterwards() { return nullptr; }

void require_gpu_can_start(const Place& /*place*/) {
  detail::refuse("ropewalk", "the tensors are on a GPU, but this package was built with Kokkos ",
                 kokkos_configuration(),
                 ", so the GPU was NOT used. To use it, run this in ropewalk's checkout: ",
                 "Kokkos_ROOT=/path/to/cuda/kokkos pip install .");
}
#endif

}  // namespace ropewalk::python
