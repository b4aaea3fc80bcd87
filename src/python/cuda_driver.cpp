#include <cuda.h>
#include <dlfcn.h>

// The driver's functions that Kokkos and this module call. Linked to the driver itself, the module
// could not be imported on a machine without a GPU.
namespace {

void* find_in_driver(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  return driver == nullptr ? nullptr : dlsym(driver, name);
}

}  // namespace

// cuda.h may give a name a suffix, which has to be expanded before the name is quoted.
#define ROPEWALK_QUOTED(name) #name
#define ROPEWALK_FORWARD(name, ...)                                             \
  static const auto found =                                                     \
      reinterpret_cast<decltype(&name)>(find_in_driver(ROPEWALK_QUOTED(name))); \
  return found == nullptr ? CUDA_ERROR_NOT_INITIALIZED : found(__VA_ARGS__)

CUresult cuCtxGetCurrent(CUcontext* context) { ROPEWALK_FORWARD(cuCtxGetCurrent, context); }
CUresult cuCtxSetCurrent(CUcontext context) { ROPEWALK_FORWARD(cuCtxSetCurrent, context); }
CUresult cuCtxPushCurrent(CUcontext context) { ROPEWALK_FORWARD(cuCtxPushCurrent, context); }
CUresult cuCtxPopCurrent(CUcontext* context) { ROPEWALK_FORWARD(cuCtxPopCurrent, context); }
CUresult cuCtxGetDevice(CUdevice* device) { ROPEWALK_FORWARD(cuCtxGetDevice, device); }
CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  ROPEWALK_FORWARD(cuStreamGetCtx, stream, context);
}
