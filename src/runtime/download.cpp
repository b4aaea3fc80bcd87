#include "runtime/download.hpp"

#include <Kokkos_Core.hpp>

namespace ropewalk::detail {

std::vector<char> download(const Instance& on, const char* bytes, std::size_t count) {
  if (on.backend != Backend::device) return {bytes, bytes + count};
  using Device = Kokkos::DefaultExecutionSpace;
  const auto& exec = *static_cast<const Device*>(on.space);
  std::vector<char> copy(count);
  Kokkos::deep_copy(exec, Kokkos::View<char*, Kokkos::HostSpace>(copy.data(), count),
                    Kokkos::View<const char*, Device::memory_space>(bytes, count));
  exec.fence();
  return copy;
}

}  // namespace ropewalk::detail
