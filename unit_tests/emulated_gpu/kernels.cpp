// Compiled once for each ROPEWALK_ELEMENT.
#include "emulated_gpu/gpu.hpp"
#include "kernels/gpu/dispatch.hpp"

namespace ropewalk::test {

using std::uint8_t;

template <class T>
void launch_emulated(const EmulatedGpu& gpu, detail::Plan& plan) {
  detail::launch_on_gpu<T>(gpu, plan);
}

template void launch_emulated<ROPEWALK_ELEMENT>(const EmulatedGpu& gpu, detail::Plan& plan);

}  // namespace ropewalk::test
