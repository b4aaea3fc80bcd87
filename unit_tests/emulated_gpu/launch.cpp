// Takes the place of src/runtime/launch.cpp, so that a host space's calls run the GPU's kernels.
#include "emulated_gpu/launch.hpp"

#include <cstdlib>
#include <string>

#include "emulated_gpu/gpu.hpp"
#include "kernels/cpu/job.hpp"
#include "kernels/gpu/backward_order.hpp"
#include "kernels/gpu/launch.hpp"
#include "kernels/gpu/page_copy_kernel.hpp"
#include "runtime/launch.hpp"

namespace ropewalk::test {

Emulation& emulation() {
  const auto setting = [](const char* name, std::uint32_t otherwise) -> std::uint32_t {
    const char* text = std::getenv(name);
    return text == nullptr ? otherwise : std::stoul(text);
  };
  // On a small GPU, a test's small calls are divided as large ones would be.
  static Emulation state{
      {.warp = setting("ROPEWALK_EMULATED_LANES", 32),
       .threads = setting("ROPEWALK_EMULATED_THREADS", 1 << 18),
       .scratch_bytes = setting("ROPEWALK_EMULATED_SCRATCH", detail::kMostScratchBytes),
       .tensors_of_a_launch =
           static_cast<int>(setting("ROPEWALK_EMULATED_TENSORS", detail::kMaxTensors))}};
  return state;
}

}  // namespace ropewalk::test

namespace ropewalk::detail {

void launch(const Instance& /*on*/, const std::string& label, Plan& plan) {
  if (plan.status == nullptr) throw_at_bad_index(label, plan);
  test::Emulation& state = test::emulation();
  state.last_plan = plan;
  // Nothing runs beside a kernel here, so any call may load early.
  if (plan.tokens % 3 == 0) plan.overlap = Overlap::early_loads;
  launch_chosen_kernel(plan, state.gpu, [&](auto element, auto /*object*/, std::size_t entry) {
    state.last_entry = entry;
    test::launch_emulated<decltype(element)>(test::EmulatedGpu(state.gpu), plan, entry);
  });
}

void launch(const Instance& /*on*/, const std::string& label, Backward& backward) {
  if (backward.plan.status == nullptr) throw_at_bad_index(label, backward.plan);
  const test::EmulatedGpu gpu(test::emulation().gpu);
  if (backward.plan.tokens > 0)
    test::emulation().last_backward_entry = order_backward(backward, gpu.size()).entry;
  visit_element(backward.plan.type,
                [&]<class T>(T /*element*/) { test::launch_emulated<T>(gpu, backward); });
}

void launch(const Instance& /*on*/, const std::string& /*label*/, PageCopy& copy) {
  const test::EmulatedGpu gpu(test::emulation().gpu);
  const PageCopyKernel kernel(copy, gpu.size());
  gpu.for_each_team<PageCopyKernel::kBounds>(kernel.league(), kernel);
}

}  // namespace ropewalk::detail
