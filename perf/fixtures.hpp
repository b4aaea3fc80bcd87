#pragma once

#include <Kokkos_Core.hpp>
#include <memory>
#include <ropewalk/ropewalk.hpp>

#include "fixture.hpp"

namespace ropewalk::perf {

using Host = Kokkos::DefaultHostExecutionSpace;
using Device = Kokkos::DefaultExecutionSpace;

template <class Exec>
inline constexpr bool kOnHost = std::is_same_v<Exec, Host>;

template <class Exec>
struct Setup {
  Exec exec;
  Case shape;
  std::int64_t sets;
  std::uint64_t seed;

  [[nodiscard]] std::int64_t rows() const { return sets * shape.tokens(); }

  /// The rows of one set.
  template <class View>
  [[nodiscard]] View part(const View& all, std::int64_t set) const {
    return rows_of(all, set * shape.tokens(), shape.tokens());
  }

  template <class View>
  static View rows_of(const View& all, std::int64_t first, std::int64_t count) {
    auto layout = all.layout();
    layout.dimension[0] = count;
    return View(all.data() + first * all.stride(0), layout);
  }
};

template <template <class, class> class Typed, class Exec>
std::unique_ptr<Fixture> make_typed(const Setup<Exec>& setup) {
  if (setup.shape.dtype == Dtype::float32) return std::make_unique<Typed<Exec, float>>(setup);
  if (setup.shape.dtype == Dtype::float16) return std::make_unique<Typed<Exec, float16>>(setup);
  return std::make_unique<Typed<Exec, bfloat16>>(setup);
}

// Each is defined for Host and Device, in a file of its own.
std::unique_ptr<Fixture> make_gqa_fixture(const Setup<Host>& setup);
std::unique_ptr<Fixture> make_mla_fixture(const Setup<Host>& setup);
std::unique_ptr<Fixture> make_layer_fixture(const Setup<Host>& setup);
#ifdef ROPEWALK_HAS_DEVICE
std::unique_ptr<Fixture> make_gqa_fixture(const Setup<Device>& setup);
std::unique_ptr<Fixture> make_mla_fixture(const Setup<Device>& setup);
std::unique_ptr<Fixture> make_layer_fixture(const Setup<Device>& setup);
#endif

}  // namespace ropewalk::perf
