#include "support/backend.hpp"

#include <cstdlib>

#include "support/calls.hpp"
#include "support/spaces.hpp"

namespace ropewalk::test {
namespace {

template <class Exec>
class KokkosBackend : public Backend {
 public:
  [[nodiscard]] std::string name() const override { return Exec::name(); }
  [[nodiscard]] bool is_host() const override { return kIsHost<Exec>; }
  [[nodiscard]] bool runs_gpu_kernels() const override {
    return !kIsHost<Exec> || std::getenv("ROPEWALK_EMULATED_LANES") != nullptr;
  }

  void upload(Buffer& buffer) const override {
    const std::size_t size = buffer.before.size();
    if constexpr (kIsHost<Exec>) {
      // Kokkos would pad the end, where AddressSanitizer should see a stray read.
      buffer.memory.reset(std::malloc(size), [](void* memory) { std::free(memory); });
    } else {
      buffer.memory.reset(Kokkos::kokkos_malloc<Space>(size), Kokkos::kokkos_free<Space>);
    }
    Kokkos::deep_copy(Exec(), in_space(buffer), HostBytes(buffer.before.data(), size));
  }

  void download(Buffer& buffer) const override {
    buffer.after.resize(buffer.before.size());
    Kokkos::deep_copy(HostBytes(buffer.after.data(), buffer.after.size()), in_space(buffer));
  }

  [[nodiscard]] BadIndices call(const Problem& problem) const override {
    const Defect defect = problem.scenario.defect;
    std::optional<Status> status;
    if (defect == Defect::bad_indices || defect == Defect::garbage_indices) status.emplace();
    if (status) detail::Access::fills_with_nan(*status) = problem.scenario.fills_with_nan;
    Status* collector = status ? &*status : nullptr;
    switch (problem.scenario.kind) {
      case Kind::float16: Calls<Exec, float16>(problem, collector).run(); break;
      case Kind::bfloat16: Calls<Exec, bfloat16>(problem, collector).run(); break;
      case Kind::float32: Calls<Exec, float>(problem, collector).run(); break;
      case Kind::float64: Calls<Exec, double>(problem, collector).run(); break;
      default: Calls<Exec, std::uint8_t>(problem, collector).run();
    }
    return status ? status->take(Exec()) : BadIndices{};
  }

 private:
  using Space = typename Exec::memory_space;
  using HostBytes = Kokkos::View<std::uint8_t*, Kokkos::HostSpace>;

  static Kokkos::View<std::uint8_t*, Space> in_space(const Buffer& buffer) {
    return Kokkos::View<std::uint8_t*, Space>(static_cast<std::uint8_t*>(buffer.memory.get()),
                                              buffer.before.size());
  }
};

template <class... Execs>
std::vector<std::unique_ptr<Backend>> make_backends(List<Execs...> /*spaces*/) {
  std::vector<std::unique_ptr<Backend>> all;
  (all.push_back(std::make_unique<KokkosBackend<Execs>>()), ...);
  return all;
}

}  // namespace

const std::vector<std::unique_ptr<Backend>>& backends() {
  static const auto all = make_backends(Spaces{});
  return all;
}

}  // namespace ropewalk::test
