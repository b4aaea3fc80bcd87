// Takes the place of src/runtime/launch.cpp, so that a host space's calls run the GPU's kernels.
#include "runtime/launch.hpp"

#include <cstdlib>
#include <string>

#include "emulated_gpu/gpu.hpp"
#include "kernels/cpu/job.hpp"
#include "kernels/gpu/page_copy_kernel.hpp"
#include "plan/types.hpp"

namespace ropewalk::detail {
namespace {

std::int64_t setting(const char* name, std::int64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoll(text);
}

const test::EmulatedGpu& the_gpu() {
  // On a GPU of few threads, a test's small calls take the kernels that are meant for large ones.
  static const test::EmulatedGpu gpu(
      {static_cast<std::uint32_t>(setting("ROPEWALK_EMULATED_LANES", 32)),
       setting("ROPEWALK_EMULATED_THREADS", 1 << 18)});
  return gpu;
}

}  // namespace

void launch(const Instance& /*on*/, const std::string& label, Plan& plan) {
  if (plan.status == nullptr) throw_at_bad_index(label, plan);
  visit_element(plan.type,
                [&]<class T>(T /*element*/) { test::launch_emulated<T>(the_gpu(), plan); });
}

void launch(const Instance& /*on*/, const std::string& label, Backward& backward) {
  if (backward.plan.status == nullptr) throw_at_bad_index(label, backward.plan);
  visit_element(backward.plan.type,
                [&]<class T>(T /*element*/) { test::launch_emulated<T>(the_gpu(), backward); });
}

void launch(const Instance& /*on*/, const std::string& /*label*/, PageCopy& copy) {
  const PageCopyKernel kernel(copy, the_gpu().size());
  the_gpu().for_each_team(kernel.teams(), kernel);
}

}  // namespace ropewalk::detail
