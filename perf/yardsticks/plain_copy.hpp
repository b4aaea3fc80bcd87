#pragma once

#include <cstdint>
#include <string>

#include "spaces.hpp"

namespace ropewalk::perf {

struct Negate {
  struct alignas(16) Floats {
    float x, y, z, w;
  };

  Floats* to;
  const Floats* from;

  KOKKOS_FUNCTION void operator()(std::uint32_t i) const {
    const Floats in = from[i];
    to[i] = {-in.x, -in.y, -in.z, -in.w};
  }
};

/// The plain copy: an elementwise kernel as a tensor library has them, with 16 bytes for a thread.
/// It negates, so that no compiler can put a memcpy in its place.
template <class Exec>
void copy_negated(const Exec& exec, char* to, const char* from, std::int64_t bytes) {
  static const std::string label = "perf::plain_copy";
  Kokkos::parallel_for(
      label, LightRange<Exec, 128>(exec, 0, static_cast<std::uint32_t>(bytes / 16)),
      Negate{reinterpret_cast<Negate::Floats*>(to), reinterpret_cast<const Negate::Floats*>(from)});
}

}  // namespace ropewalk::perf
