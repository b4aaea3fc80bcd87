// Compiled once for each ROPEWALK_ELEMENT.
#include "emulated_gpu/gpu.hpp"
#include "kernels/gpu/backward_dispatch.hpp"
#include "kernels/gpu/dispatch.hpp"
#include "kernels/gpu/launch.hpp"

namespace ropewalk::test {

using std::uint8_t;

template <class T>
void launch_emulated(const EmulatedGpu& gpu, detail::Plan& plan, std::size_t entry) {
  detail::for_each_object<T>([&](auto object) {
    if (object_of(detail::kKernels[entry]) == object())
      detail::launch_entry<T, decltype(object)::value>(gpu, plan, entry);
  });
}

template <class T>
void launch_emulated([[maybe_unused]] const EmulatedGpu& gpu,
                     [[maybe_unused]] detail::Backward& backward) {
  if constexpr (sizeof(T) > 1) detail::launch_backward<T>(gpu, backward);
}

template void launch_emulated<ROPEWALK_ELEMENT>(const EmulatedGpu& gpu, detail::Backward& backward);
template void launch_emulated<ROPEWALK_ELEMENT>(const EmulatedGpu& gpu, detail::Plan& plan,
                                                std::size_t entry);

}  // namespace ropewalk::test
