#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "python/runtime.hpp"
#include "ropewalk/detail/table_building.hpp"

namespace ropewalk::python {

/// What calls need of a Python Rope. They name it by a number, which PyTorch's compiler can carry.
/// Equal Ropes share one, and have the same number in every process. The GIL guards all of this.
class KeptRope {
 public:
  /// Adapter j divides the frequencies by factors[j].
  static std::shared_ptr<KeptRope> make(const Frequencies& frequencies,
                                        const std::vector<double>& factors);

  /// Null if no Rope of this process has the number.
  static std::shared_ptr<KeptRope> find(std::int64_t number);

  KeptRope(const KeptRope&) = delete;
  KeptRope& operator=(const KeptRope&) = delete;
  ~KeptRope();

  [[nodiscard]] std::int64_t number() const { return number_; }
  [[nodiscard]] std::int64_t rotary_dim() const { return 2 * std::ssize(frequencies_.radians); }
  [[nodiscard]] const detail::ModelFacts& model() const { return model_; }
  [[nodiscard]] const std::vector<double>& factors() const { return factors_; }
  [[nodiscard]] detail::TableRecipe table_recipe(std::int64_t rows) const;

  /// Keeps it until exit, for a traced graph, which has only the number.
  void pin() { pinned_ = find(number_); }

  /// The bounds of the adapters in a stacked table of so many rows in all.
  SharedWords& bounds_in_table(std::int64_t rows);

  SharedWords& steps() { return steps_; }
  SharedWords& bounds_of_steps() { return bounds_of_steps_; }

 private:
  KeptRope(const Frequencies& frequencies, const std::vector<double>& factors);

  Frequencies frequencies_;
  std::vector<double> factors_;
  detail::ModelFacts model_;
  SharedWords steps_;
  SharedWords bounds_of_steps_;
  std::map<std::int64_t, SharedWords> bounds_in_tables_;
  std::int64_t number_ = -1;
  std::shared_ptr<KeptRope> pinned_;
};

}  // namespace ropewalk::python
