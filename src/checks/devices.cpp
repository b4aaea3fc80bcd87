#include "checks/devices.hpp"

#include "ropewalk/detail/kokkos_compat.hpp"

#ifdef ROPEWALK_HAS_DEVICE
#include "arch/launch.hpp"
#endif

namespace ropewalk::detail {

bool is_on_another_device([[maybe_unused]] const Instance& on,
                          [[maybe_unused]] const void* pointer) {
#ifdef ROPEWALK_HAS_DEVICE
  return on.backend == Backend::device &&
         gpu_backend::is_on_another_device(
             *static_cast<const Kokkos::DefaultExecutionSpace*>(on.space), pointer);
#else
  return false;
#endif
}

}  // namespace ropewalk::detail
