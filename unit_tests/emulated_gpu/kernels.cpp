// Compiled once for each ROPEWALK_ELEMENT.
#include "emulated_gpu/gpu.hpp"
#include "kernels/gpu/backward_dispatch.hpp"
#include "kernels/gpu/dispatch.hpp"

namespace ropewalk::test {

using std::uint8_t;

template <class T>
void launch_emulated(const EmulatedGpu& gpu, detail::Plan& plan) {
  detail::launch_on_gpu<T>(gpu, plan);
}

template <class T>
void launch_emulated(const EmulatedGpu& gpu, detail::Backward& backward) {
  detail::launch_backward<T>(gpu, backward);
}

template void launch_emulated<ROPEWALK_ELEMENT>(const EmulatedGpu& gpu, detail::Backward& backward);
template void launch_emulated<ROPEWALK_ELEMENT>(const EmulatedGpu& gpu, detail::Plan& plan);

}  // namespace ropewalk::test
