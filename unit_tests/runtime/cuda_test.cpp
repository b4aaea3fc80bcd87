#include <atomic>
#include <cstdlib>
#include <thread>

#include "support/every_call.hpp"

namespace ropewalk::test {
namespace {

#ifdef KOKKOS_ENABLE_CUDA
using Kokkos::Cuda;

struct Stream {
  Stream() { cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking); }
  ~Stream() { cudaStreamDestroy(handle); }
  cudaStream_t handle{};
};

/// Captures before any operation has run, then replays with other inputs and slots.
bool replay_follows_its_inputs() {
  const Stream stream;
  const Cuda exec(stream.handle);
  const EveryCall<Cuda> captured;
  const EveryCall<Cuda> direct;
  warm_up(exec);
  cudaGraph_t graph{};
  cudaGraphExec_t replay{};
  std::size_t nodes = 0;
  cudaStreamBeginCapture(stream.handle, cudaStreamCaptureModeGlobal);
  captured.run(exec);
  if (cudaStreamEndCapture(stream.handle, &graph) != cudaSuccess) return false;
  cudaGraphGetNodes(graph, nullptr, &nodes);
  cudaGraphInstantiate(&replay, graph);

  bool follows = nodes == captured.on(exec).size();
  for (const std::int64_t first : {0, 5}) {
    for (const auto* calls : {&captured, &direct}) {
      Kokkos::deep_copy(calls->ids, indices<Cuda>({first, 7}));
      Kokkos::deep_copy(calls->k, filled<bfloat16***, Cuda>({1.0 + first, -3}, 2, 1, 32));
    }
    cudaGraphLaunch(replay, stream.handle);
    direct.run(exec);
    exec.fence();
    follows = follows && captured.contents() == direct.contents();
  }
  cudaGraphExecDestroy(replay);
  cudaGraphDestroy(graph);
  return follows;
}

TEST(CudaGraph, ReplayFollowsItsInputs) { EXPECT_TRUE(replay_follows_its_inputs()); }

TEST(CudaGraphDeathTest, TheFirstCallsOfAProcessCanBeCaptured) {
  EXPECT_EXIT(std::_Exit(replay_follows_its_inputs() ? 0 : 1), testing::ExitedWithCode(0), "");
}

TEST(CudaStream, CallsReturnWhileEarlierWorkIsStillRunning) {
  const Stream stream;
  const Cuda exec(stream.handle);
  const EveryCall<Cuda> calls;
  calls.run(exec);  // The driver loads each kernel at its first launch, and may wait to do so.
  static std::atomic<bool> released = false;
  const auto hold_the_stream = [](void* /*unused*/) {
    for (int waits = 0; waits < 10000 && !released; ++waits) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  };
  cudaLaunchHostFunc(stream.handle, hold_the_stream, nullptr);
  calls.run(exec);
  calls.run(exec);
  EXPECT_EQ(cudaStreamQuery(stream.handle), cudaErrorNotReady);
  released = true;
  exec.fence();
}

TEST(CudaDevices, MemoryOfAnotherGpuIsRefused) {
  int count = 0;
  cudaGetDeviceCount(&count);
  if (count < 2) GTEST_SKIP() << "this machine has one GPU";
  const EveryCall<Cuda> calls;
  const int ours = Cuda().cuda_device();
  bfloat16* elsewhere = nullptr;
  cudaSetDevice((ours + 1) % count);
  cudaMalloc(&elsewhere, 64 * sizeof(bfloat16));
  cudaSetDevice(ours);
  const Dense<bfloat16***, Cuda> q(elsewhere, 2, 1, 32);
  EXPECT_THROW(apply_rope(Cuda(), q, table_angles(calls.table, calls.ids)), Error);
  cudaFree(elsewhere);
}
#else
TEST(Cuda, GraphsAndStreams) { GTEST_SKIP() << "this Kokkos has no CUDA backend"; }
#endif

}  // namespace
}  // namespace ropewalk::test
