#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "support/arena.hpp"

namespace ropewalk::test {

inline constexpr std::int64_t kBaseRows = 12;
inline constexpr std::array kAdapterFactors{1.0, 2.5, 4.0};
inline constexpr double kMagnitude = 1.125;
inline constexpr double kEpsilon = 0.01;
inline constexpr double kMultiplier = 0.25;  ///< Beside the factors of a quantised output.
inline constexpr std::int64_t kRanks = 3;    ///< Of a norm that has sums.
inline constexpr double kBeta = 0.3;         ///< This and the next two are of a PositionScale.
inline constexpr std::int64_t kInterval = 5;
inline constexpr std::int64_t kOffset = 1;

/// What the index tensors say about a token.
struct Token {
  std::array<std::int64_t, 3> position{};
  std::int64_t adapter = 0;
  std::int64_t page = -1;
  std::int64_t offset = 0;
  bool is_bad = false;
};

struct Scaled {
  Tensor tensor;
  Tensor scale;
  bool is_number = false;  ///< The scale's one value is passed in place of its View.
  Tensor group_scales{};   ///< Of a GroupFormat, whose global scale is `scale`.
};

struct NormTensors {
  Tensor weight;
  Tensor bias;
  Tensor sums{};      ///< Of all ranks, which are made up.
  Tensor own_sums{};  ///< For sum_squares to write.
  std::int64_t total_width = 0;
};

/// A scenario's tensors. For MLA, q and k are the rope parts and v is the latent.
class Problem {
 public:
  explicit Problem(const Scenario& chosen);

  /// [pages, page_size, heads, ...], whatever the order in memory.
  [[nodiscard]] Scaled logical_keys() const;
  [[nodiscard]] Scaled logical_values() const;

  Scenario scenario;
  Arena arena{scenario};
  std::vector<Token> tokens;
  std::vector<double> radians;
  std::vector<int> sections;
  bool must_be_refused = false;

  Tensor q, k, v, nope;
  Scaled q_out;  ///< For a concat, the whole.
  Tensor k_out, v_out, factors;
  NormTensors q_norm, k_norm, v_norm;
  Tensor q_scratch, k_scratch, v_scratch, nope_scratch;  ///< Between separate calls.

  Tensor table, cos, sin, positions, position_bounds, starts, adapters;
  Tensor slots, block_table, lengths, slot_bounds, indptr;
  Scaled keys, values;  ///< For MLA, `values` has the entries.

 private:
  Tensor random_tensor(const char* name, Kind kind, const Shape& shape, double low, double high);
  void fill(const Tensor& tensor, const char* name, double low, double high) const;
  Scaled with_scale(const Tensor& tensor, const char* name, std::int64_t heads);
  void add_operands();
  void add_quantised_q();
  void add_cache();
  void add_grouped_cache();
  void fill_groups(const Scaled& pages, const char* name) const;
  NormTensors add_norm(const std::string& name, NormKind kind, const NormVariant& variant,
                       std::int64_t heads, std::int64_t width);
  void add_defect();

  // In indices.cpp.
  std::vector<double> split_into_sequences(std::int64_t count);
  bool spoils(Token& token);
  void add_positions();
  void add_angles();
  void add_slot_mapping();
  void add_block_table();
  void add_page_lists(const std::vector<double>& table_rows, const std::vector<double>& totals,
                      std::int64_t columns);

  Random random_{scenario.seed};
  std::vector<double> ragged_bounds_;
  std::int64_t pages_ = 0;
};

}  // namespace ropewalk::test
