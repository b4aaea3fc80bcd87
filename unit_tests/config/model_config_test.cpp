#include "ropewalk/model_config.hpp"

#include <fstream>

#include "support/refusal.hpp"

namespace ropewalk::test {
namespace {

/// A config of heads of 64 with some more keys.
std::string model(const std::string& type, const std::string& keys = "") {
  return R"({"model_type": ")" + type +
         R"(", "hidden_size": 512, "num_attention_heads": 8, "max_position_embeddings": 4096)" +
         (keys.empty() ? "" : ",\n" + keys) + "}";
}

RopeConfig llama(const std::string& keys) { return parse_config(model("llama", keys)); }
RopeConfig phi3(const std::string& keys) { return parse_config(model("phi3", keys)); }

std::string widened(const std::string& text, std::size_t width, bool big_endian) {
  std::string wide(text.size() * width, '\0');
  for (std::size_t i = 0; i < text.size(); ++i)
    wide[i * width + (big_endian ? width - 1 : 0)] = text[i];
  return wide;
}

TEST(ModelConfig, OldAndNewSpellingsAgree) {
  const auto expected = make_frequencies(64, 5e5, LinearScaling{4}).radians;
  for (
      const char* keys :
      {R"("rope_theta": 5e5, "rope_scaling": {"type": "linear", "factor": 4})",
       R"("rope_theta": 500000, "rope_scaling": {"rope_type": "linear", "type": "x", "factor": 4.0})",
       R"("rope_scaling": {}, "rope_parameters": {"rope_type": "linear", "factor": 4, "rope_theta": 5e5})"}) {
    EXPECT_EQ(llama(keys).frequencies.radians, expected) << keys;
  }
}

TEST(ModelConfig, CountsHeadsAndLayersWhereTheyAreCertain) {
  const auto counts = [](const std::string& type, const std::string& keys) {
    const RopeConfig config = parse_config(model(type, keys), {.layer = 0});
    return std::vector{config.query_heads.value_or(0), config.kv_heads.value_or(0),
                       config.layers.value_or(0)};
  };
  using testing::ElementsAre;
  EXPECT_THAT(counts("llama", R"("num_key_value_heads": 2, "num_hidden_layers": 5)"),
              ElementsAre(8, 2, 5));
  EXPECT_THAT(counts("llama", ""), ElementsAre(8, 8, 32));
  EXPECT_THAT(counts("gemma3_text", ""), ElementsAre(8, 4, 26));
  EXPECT_THAT(counts("gemma3_text", R"("num_key_value_heads": null)"), ElementsAre(8, 8, 26));
  EXPECT_THAT(counts("deepseek_v3", R"("num_key_value_heads": 8)"), ElementsAre(8, 1, 61));
  EXPECT_THAT(counts("step3p5", R"("num_key_value_heads": 2, "num_hidden_layers": 2)"),
              ElementsAre(8, 2, 2));
  EXPECT_THAT(counts("gpt_neox", R"("num_key_value_heads": 2)"), ElementsAre(8, 0, 44));
  EXPECT_THAT(counts("falcon", R"("multi_query": true)"), ElementsAre(8, 0, 32));
  EXPECT_THAT(counts("gemma4_text", R"("num_global_key_value_heads": 1)"), ElementsAre(8, 0, 30));
  EXPECT_THAT(counts("llama", R"("num_key_value_heads": [2, 4])"), ElementsAre(8, 0, 32));
}

TEST(ModelConfig, TextConfigHoldsEverything) {
  const RopeConfig config = parse_config(
      R"({"model_type": "llava", "rope_theta": 1, "text_config": )" + model("cohere") + "}");
  EXPECT_EQ(config.base, 5e5);
  EXPECT_EQ(config.pairing, Pairing::interleaved);
}

TEST(ModelConfig, PartialRotaryUnderEachName) {
  EXPECT_EQ(phi3(R"("partial_rotary_factor": 0.75)").rotary_dim, 48);
  EXPECT_EQ(phi3(R"("partial_rotary_factor": 1, "rope_parameters": {"partial_rotary_factor": 0.5})")
                .rotary_dim,
            32);
  EXPECT_EQ(parse_config(model("gpt_neox", R"("rotary_pct": 0.5)")).rotary_dim, 32);
  EXPECT_EQ(parse_config(model("stablelm")).rotary_dim, 16);
  EXPECT_EQ(parse_config(R"({"model_type": "gptj", "n_embd": 512, "n_head": 4, "rotary_dim": 24})")
                .rotary_dim,
            24);
  for (const char* keys : {R"("rotary_pct": 0.125, "rotary_emb_base": 100)",
                           R"("rotary_dim": 8, "rope_theta": 100)"}) {
    EXPECT_EQ(parse_config(model("other", keys), {.pairing = Pairing::half_split}).rotary_dim, 8);
  }
}

TEST(ModelConfig, LayersThatRotateDifferently) {
  for (const char* keys :
       {R"("rope_local_base_freq": 100, "rope_scaling": {"rope_type": "linear", "factor": 8})",
        R"("rope_parameters": {"full_attention": {"rope_type": "linear", "factor": 8},
                               "sliding_attention": {"rope_theta": 100}})"}) {
    const std::string text = model("gemma3_text", keys);
    EXPECT_EQ(parse_config(text, {.layer_type = "full_attention"}).frequencies.radians,
              make_frequencies(256, 1e6, LinearScaling{8}).radians);
    EXPECT_EQ(parse_config(text, {.layer_type = "sliding_attention"}).frequencies.radians,
              make_frequencies(256, 100).radians);
    EXPECT_REFUSED("pass full_attention or sliding_attention", parse_config(text));
    EXPECT_REFUSED("layer_type is 'local'", parse_config(text, {.layer_type = "local"}));
  }
}

TEST(ModelConfig, ALayerByItsIndex) {
  const std::string text = model("smollm3", R"("no_rope_layers": [1, 0, 1])");
  const RopeConfig without = parse_config(text, {.layer = 1});
  EXPECT_FALSE(without.rotates);
  EXPECT_EQ(without.rotary_dim, 0);
  EXPECT_EQ(without.head_size, 64);
  const RopeConfig with = parse_config(text, {.layer = 2});
  EXPECT_TRUE(with.rotates);
  EXPECT_EQ(with.frequencies.radians, make_frequencies(64, 2e6).radians);
  for (const char* type : {"smollm3", "llama4_text", "cohere2", "exaone4", "qwen3_next"})
    EXPECT_REFUSED("or pass layer, a layer's index", parse_config(model(type)));
  EXPECT_TRUE(parse_config(model("smollm3", R"("no_rope_layers": [1, 1])")).rotates);
  EXPECT_REFUSED("layer is 3; it needs to be from 0 to 2", parse_config(text, {.layer = 3}));
  EXPECT_REFUSED("layer is -1", parse_config(text, {.layer = -1}));
  EXPECT_REFUSED("so pass layer", parse_config(text, {.layer_type = "full_attention"}));
  EXPECT_REFUSED("but layer 0 is full_attention",
                 parse_config(text, {.layer_type = "sliding_attention", .layer = 0}));
  EXPECT_REFUSED("no such layer", parse_config(model("llama"), {.layer_type = "ful_attention"}));
  EXPECT_REFUSED(
      "no_rope_layers has 1 entries; it needs one for each of 2",
      parse_config(model("smollm3", R"("no_rope_layers": [1], "num_hidden_layers": 2)")));
}

TEST(ModelConfig, AKeyThatBearsOnTheRotationIsReadOrRefused) {
  for (const std::string type : {"llama", "novel"}) {
    const auto read = [&](const std::string& keys) {
      return parse_config(model(type, R"("rope_theta": 1e4, )" + keys),
                          {.pairing = Pairing::half_split});
    };
    for (const std::string key : {"rope_ratio", "swa_rope_theta", "rotary_emb_scale_base",
                                  "use_dynamic_ntk", "yarn_factor", "mscale", "RoPE_Base"}) {
      EXPECT_REFUSED(key + " bears on the rotation", read('"' + key + R"(": 2)"));
    }
    EXPECT_REFUSED("rope_scaling.alpha bears on the rotation",
                   read(R"("rope_scaling": {"type": "linear", "factor": 2, "alpha": 3})"));
    EXPECT_EQ(read(R"("rope_ratio": null, "rope_pct": 1.0, "rotary_base": 1e4, "properties": 2,
                      "use_dynamic_ntk": false, "vision_rope_theta": 5)")
                  .frequencies.radians,
              make_frequencies(64, 1e4).radians);
  }
}

TEST(ModelConfig, AKeyThatTransformersIgnoresMustAgreeWithTheRest) {
  const auto read = [](const std::string& type, const std::string& keys) {
    return parse_config(model(type, keys), {.layer = 3});
  };
  EXPECT_FALSE(read("llama4_text", R"("nope_layer_interval": 4)").rotates);
  EXPECT_REFUSED("nope_layer_interval bears", read("llama4_text", R"("nope_layer_interval": 3)"));
  EXPECT_EQ(read("minimax_m2", R"("rotary_dim": 64, "partial_rotary_factor": 0.5)").rotary_dim, 64);
  EXPECT_EQ(read("minimax_m2", R"("rotary_dim": 64)").rotary_dim, 64);
  EXPECT_REFUSED("rotary_dim bears", read("qwen3", R"("rotary_dim": 64)"));
  EXPECT_REFUSED("rotates all 64 channels", read("llama", R"("partial_rotary_factor": 0.5)"));
}

TEST(ModelConfig, TheOuterOriginalLengthWinsAndGivesAMissingFactor) {
  const auto yarn = std::get<YarnScaling>(llama(R"("original_max_position_embeddings": 512,
      "rope_scaling": {"type": "yarn", "factor": null, "original_max_position_embeddings": 64})")
                                              .scaling);
  EXPECT_EQ(yarn.original_max_positions, 512);
  EXPECT_EQ(yarn.factor, 8);
}

TEST(ModelConfig, DeepSeekV3CanSwitchItsPairing) {
  EXPECT_EQ(parse_config(model("deepseek_v3")).pairing, Pairing::interleaved);
  EXPECT_EQ(parse_config(model("deepseek_v3", R"("rope_interleave": false)")).pairing,
            Pairing::half_split);
}

TEST(ModelConfig, NeverGuesses) {
  EXPECT_REFUSED("model_type is 'novel', so the pairing is not known. If you know a model type",
                 parse_config(model("novel")));
  EXPECT_REFUSED("rope_scaling.type is 'cubic'; it needs to be default",
                 llama(R"("rope_scaling": {"type": "cubic"})"));
  EXPECT_REFUSED("rope_scaling.factor is missing", llama(R"("rope_scaling": {"type": "linear"})"));
  EXPECT_REFUSED("rope_theta is missing",
                 parse_config(model("novel"), {.pairing = Pairing::half_split}));
  for (const char* keys :
       {R"("rope_scaling": {"factor": 4})",
        R"("rope_parameters": {"rope_theta": 100, "rope_type": null, "factor": 4})",
        R"("rope_scaling": {"original_max_position_embeddings": 64})"})
    EXPECT_REFUSED("rope_type is missing", llama(keys));
  for (const char* keys : {R"("rope_scaling": {"factor": 8})",
                           R"("rope_parameters": {"full_attention": {"factor": 8}})"})
    EXPECT_REFUSED("rope_type is missing", parse_config(model("gemma3_text", keys), {.layer = 5}));
  EXPECT_REFUSED("hidden_size is missing", parse_config(R"({"model_type": "llama"})"));
  EXPECT_REFUSED("rope_theta is given twice", llama(R"("rope_theta": 100, "rope_theta": 200)"));
  EXPECT_REFUSED(R"(rope_theta is "10,000")", llama(R"("rope_theta": "10,000")"));
  EXPECT_REFUSED(R"(rope_theta is "NaN")", llama(R"("rope_theta": NaN)"));
  EXPECT_REFUSED("rotary width of 19", phi3(R"("partial_rotary_factor": 0.3)"));
  EXPECT_REFUSED("mrope_section has 3 sections of 64", parse_config(model("qwen2_vl")));
  EXPECT_REFUSED("alibi is true", parse_config(model("falcon", R"("alibi": true)")));
}

TEST(ModelConfig, FilesAsPeopleSaveThem) {
  const std::string clean = model("llama", R"("rope_theta": 1000000.0)");
  for (const std::string& text :
       {"\xef\xbb\xbf" + clean, "\xff\xfe" + widened(clean, 2, false),
        "\xfe\xff" + widened(clean, 2, true), widened(clean, 2, false), widened(clean, 4, true),
        "// a \"note\"\r\n" + clean + "\r\n", "# a note\r" + clean + "# the end",
        "// a note\r" + clean + "/* never closed", "\xef\xbb\xbf\xef\xbb\xbf" + clean,
        "\xff\xfe\xff\xfe" + widened(clean, 2, false), widened(clean, 4, false),
        widened(clean, 2, true) + "\n",
        model("llama",
              R"("rope_theta": 1e6, "seed": 123456789012345678901234567890, "tiny": 1e-999)"),
        model("llama", R"("rope_theta": /* long, */ 1e6, "list": [1, 2,], // why
                       )"),
        model("llama", R"("rope_theta": "1e6", "head_dim": "64", "rope_theta": "1e6")"),
        model("llama",
              R"("rope_theta": 1000000, "limits": [NaN, Infinity, -Infinity], "url": "a//b\",]")"),
        model("llama", "\"rope_theta\": 1E+6, \"head_dim\": 64.0, \"author\": \"Ren\xe9\"")}) {
    EXPECT_EQ(parse_config(text).frequencies.radians, make_frequencies(64, 1e6).radians) << text;
  }
}

TEST(ModelConfig, AnUnusedKeyMayBeGivenTwice) {
  for (const char* type : {"llama", "novel"}) {
    const std::string text = model(type, R"("name": "a", "name": "b", "rope_theta": 100)");
    EXPECT_EQ(parse_config(text, {.pairing = Pairing::half_split}).rotary_dim, 64);
  }
}

TEST(ModelConfig, RefusesWhatIsNoConfig) {
  EXPECT_REFUSED("not JSON", parse_config(model("llama") + '\0' + model("phi")));
  EXPECT_REFUSED("not JSON", parse_config(R"({"model_type": "llama", "head_dim": 64 /* cut)"));
  EXPECT_REFUSED("the text is empty", parse_config(" \n"));
  EXPECT_REFUSED("a config is an object", parse_config("[1]"));
  EXPECT_REFUSED("not JSON: parse error at line 2", llama("'rope_theta': 1"));
  EXPECT_REFUSED("over 16 MiB", parse_config(std::string((16 << 20) + 1, ' ')));
  EXPECT_REFUSED("head size of 1000000000", llama(R"("head_dim": 1e9)"));
  EXPECT_EQ(llama(R"("deep": )" + std::string(63, '[') + std::string(63, ']')).head_size, 64);
  EXPECT_REFUSED("more than 64 levels",
                 llama(R"("deep": )" + std::string(64, '[') + std::string(64, ']')));
}

TEST(ModelConfig, WhatWouldTakeLongIsRefused) {
  const auto many = [](int count, const std::string& before, const std::string& after) {
    std::string items;
    for (int i = 1; i <= count; ++i)
      items.append(before).append(std::to_string(i)).append(after) += ",";
    return items;
  };
  const std::string keys = many(20'000, "\"rope", "\": null");
  EXPECT_REFUSED("keys; it needs at most 4096", llama(keys));
  EXPECT_EQ(llama("\"id2label\": {" + keys + "}, \"id2label\": {" + keys + "}").head_size, 64);
  EXPECT_REFUSED("over 16 kinds of layer",
                 llama("\"layer_types\": [" + many(99, "\"", "\"") + "]"));
  EXPECT_REFUSED(
      "entries; it needs at most 32768",
      parse_config(model("smollm3", "\"no_rope_layers\": [" + many(40'000, "", "") + "]")));
  EXPECT_REFUSED("characters; it needs at most 1000",
                 llama("\"rope_theta\": \"" + std::string(2000, ' ') + "100\""));
}

TEST(ModelConfig, ReadsAFileOrItsFolder) {
  const auto folder =
      std::filesystem::path(testing::TempDir()) / ("ropewalk_" + std::to_string(getpid()));
  std::filesystem::create_directory(folder);
  EXPECT_REFUSED("config.json: cannot read the file: No such file", read_config(folder));
  std::ofstream(folder / "config.json") << model("mixtral");
  EXPECT_EQ(read_config(folder).base, 1e6);
  EXPECT_EQ(read_config(folder / "config.json").max_positions, 4096);
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace ropewalk::test
