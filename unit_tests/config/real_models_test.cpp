// Files of expected values that Hugging Face transformers computed, one for each model.
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "support/views.hpp"

namespace ropewalk::test {
namespace {

using nlohmann::json;

RopeConfig config_of(const json& model) {
  ConfigOptions options;
  if (model.contains("layer_type")) options.layer_type = model["layer_type"].get<std::string>();
  if (model.contains("seq_len")) options.seq_len = model["seq_len"].get<std::int64_t>();
  return parse_config(model["config"].dump(), options);
}

void expect_parameters(const RopeConfig& config, const json& model) {
  EXPECT_EQ(config.head_size, model["head_dim"].get<std::int64_t>());
  EXPECT_EQ(config.rotary_dim, model["rotary_dim"].get<std::int64_t>());
  EXPECT_EQ(config.pairing == Pairing::half_split, model["pairing"] == "half");
  EXPECT_NEAR(config.frequencies.magnitude, model["attention_factor"].get<double>(), 1e-6);
  EXPECT_NEAR(config.softmax_factor, model.value("softmax_scale_factor", 1.0), 1e-9);
  for (std::size_t i = 0; i < config.frequencies.radians.size(); ++i) {
    EXPECT_NEAR(config.frequencies.radians[i] / model["inv_freq"].at(i).get<double>(), 1, 1e-6);
  }
}

template <class Exec, class Source>
void expect_output(const RopeConfig& config, const json& model, const Source& angles) {
  const std::size_t tokens = model["output"].size();
  const auto q = filled<float***, Exec>(model["input"].get<std::vector<double>>(), tokens, 1,
                                        config.head_size);
  apply_rope(Exec(), q, angles, {.pairing = config.pairing});
  const std::vector<double> found = values_of(q);
  for (std::size_t t = 0; t < tokens; ++t) {
    const double* row = &found[t * config.head_size];
    EXPECT_THAT(std::vector(row, row + config.head_size),
                near(model["output"][t].get<std::vector<double>>(),
                     model["tolerance_per_position"][t].get<double>()));
  }
}

template <class Exec>
void expect_model(const json& model) {
  const RopeConfig config = config_of(model);
  expect_parameters(config, model);
  std::vector<std::int64_t> ids;
  for (const json& row : model["positions"]) {
    for (const json& id : row) ids.push_back(id.get<std::int64_t>());
  }
  const auto table =
      make_table(Exec(), config.frequencies, *std::max_element(ids.begin(), ids.end()) + 1);
  const auto steps = make_phase_steps(Exec(), config.frequencies);
  const auto expect_both = [&](const auto& positions) {
    expect_output<Exec>(config, model, table_angles(table, positions));
    expect_output<Exec>(config, model, computed_angles(steps, positions));
  };
  if (config.axis_map) {
    expect_both(
        multi_axis_positions(filled<int**, Exec>(ids, 3, ids.size() / 3), *config.axis_map));
  } else {
    expect_both(indices<Exec>(ids));
  }
}

ROPEWALK_SPACE_SUITE(RealModels);

TYPED_TEST(RealModels, MatchTransformersThroughBothAngleSources) {
  const char* folder = std::getenv("ROPEWALK_REFERENCE_DIR");
  if (folder == nullptr) GTEST_SKIP() << "ROPEWALK_REFERENCE_DIR is not set";
  int files = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() != ".json") continue;
    SCOPED_TRACE(entry.path().string());
    expect_model<TypeParam>(json::parse(std::ifstream(entry.path())));
    ++files;
  }
  EXPECT_GT(files, 0);
}

}  // namespace
}  // namespace ropewalk::test
