#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ropewalk/status.hpp"
#include "support/problem.hpp"

namespace ropewalk::test {

/// An execution space, behind an interface that spares most tests the Kokkos headers.
class Backend {
 public:
  virtual ~Backend() = default;
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual bool is_host() const = 0;
  [[nodiscard]] virtual bool runs_gpu_kernels() const = 0;
  virtual void upload(Buffer& buffer) const = 0;
  virtual void download(Buffer& buffer) const = 0;

  /// Makes the problem's call through the public API.
  [[nodiscard]] virtual BadIndices call(const Problem& problem) const = 0;
};

/// Every enabled execution space. The first is on the host.
const std::vector<std::unique_ptr<Backend>>& backends();

}  // namespace ropewalk::test
