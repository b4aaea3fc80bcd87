#pragma once

#include <memory>
#include <string>
#include <vector>

#include "support/random.hpp"
#include "support/scenario.hpp"
#include "support/tensor.hpp"

namespace ropewalk::test {

/// Makes the tensors of a scenario, each in a buffer of sentinels that ends at its last element.
class Arena {
 public:
  explicit Arena(const Scenario& scenario) : scenario_(scenario), random_(scenario.seed + 1) {}

  Tensor add(const std::string& name, Kind kind, const Shape& shape);
  Tensor add_dense(const std::string& name, Kind kind, const Shape& shape);

  /// int32 or int64, at random where both can hold the values.
  Tensor add_indices(const std::string& name, const Shape& shape, std::vector<double> values);

  [[nodiscard]] const std::vector<std::shared_ptr<Buffer>>& buffers() const { return buffers_; }

 private:
  Tensor lay_out(const std::string& name, Kind kind, const Shape& shape, Layout layout, int oddity);

  const Scenario& scenario_;
  Random random_;
  std::vector<std::shared_ptr<Buffer>> buffers_;
};

}  // namespace ropewalk::test
