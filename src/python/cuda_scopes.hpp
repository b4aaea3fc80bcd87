#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

#include <memory>
#include <stdexcept>

#include "plan/refuse.hpp"

// CUDA's state that a call changes, and that PyTorch expects to find as it was.
namespace ropewalk::python {

inline void require_success(cudaError_t result) {
  if (result == cudaSuccess) return;
  throw std::runtime_error(detail::text("ropewalk: CUDA failed: ", cudaGetErrorString(result)));
}

/// Null if the thread has none yet.
inline CUcontext current_context() {
  CUcontext context = nullptr;
  cuCtxGetCurrent(&context);
  return context;
}

/// What is added to `later` from now on waits for all that `earlier` has now.
inline void order_after(cudaStream_t earlier, cudaStream_t later) {
  cudaEvent_t event{};
  require_success(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  const std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> owner(event, cudaEventDestroy);
  require_success(cudaEventRecord(event, earlier));
  require_success(cudaStreamWaitEvent(later, event));
}

struct Scope {
  Scope() = default;
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
};

/// At each launch Kokkos makes its device's primary context current, even in place of a green one.
class KeepContext : Scope {
 public:
  KeepContext() {
    require_success(cudaGetDevice(&device_));
    context_ = current_context();
  }

  ~KeepContext() { restore(); }

  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] CUcontext context() const { return context_; }

  void restore() const {
    if (current_context() == context_) return;
    if (context_ != nullptr) {
      cuCtxSetCurrent(context_);
    } else {
      cudaSetDevice(device_);
    }
  }

 private:
  int device_ = 0;
  CUcontext context_ = nullptr;
};

/// By default, any thread's capture forbids this thread to allocate, free or wait for a stream.
class BesideCaptures : Scope {
 public:
  BesideCaptures() { require_success(cudaThreadExchangeStreamCaptureMode(&mode_)); }
  ~BesideCaptures() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// A stream of the current context that takes the place of `stream` in its order of work.
class StandIn : Scope {
 public:
  explicit StandIn(cudaStream_t stream) : original_(stream) {
    require_success(cudaStreamCreateWithFlags(&own_, cudaStreamNonBlocking));
    require_success(cudaEventCreateWithFlags(&link_, cudaEventDisableTiming));
    require_success(cudaEventRecord(link_, original_));
    require_success(cudaStreamWaitEvent(own_, link_));
  }

  ~StandIn() {
    context_.restore();
    cudaEventRecord(link_, own_);
    cudaStreamWaitEvent(original_, link_);
    cudaEventDestroy(link_);
    cudaStreamDestroy(own_);
  }

  [[nodiscard]] cudaStream_t stream() const { return own_; }

 private:
  KeepContext context_;
  cudaStream_t original_;
  cudaStream_t own_{};
  cudaEvent_t link_{};
};

}  // namespace ropewalk::python
