#include "config/model_types.hpp"

namespace ropewalk::detail {
namespace {

constexpr Pairing kHalf = Pairing::half_split;
constexpr Pairing kInterleaved = Pairing::interleaved;

// As in Hugging Face transformers 5.17: name, pairing, base, head size, rotary fraction, family.
constexpr ModelType kModelTypes[] = {
    {"afmoe", kHalf, 1e4, 128},
    {"apertus", kHalf, 1.2e7},
    {"arcee"},
    {"aria"},
    {"bamba", kHalf, 1e4, 0, 0.5},
    {"bitnet", kHalf, 5e5},
    {"chameleon"},
    {"codegen", kInterleaved, 1e4, 0, 1, Family::gptj},
    {"cohere", kInterleaved, 5e5},
    {"cohere2", kInterleaved},
    {"deepseek_v2", kInterleaved, 1e4, 64, 1, Family::deepseek},
    {"deepseek_v3", kInterleaved, 1e4, 64, 1, Family::deepseek},
    {"deepseek_v32", kInterleaved, 1e4, 64, 1, Family::deepseek},
    {"diffllama"},
    {"dots1"},
    {"ernie4_5", kInterleaved, 5e5, 128},
    {"ernie4_5_moe", kInterleaved, 5e5},
    {"exaone4"},
    {"exaone_moe"},
    {"falcon"},
    {"falcon_h1"},
    {"flex_olmo", kHalf, 5e5},
    {"gemma", kHalf, 1e4, 256},
    {"gemma2", kHalf, 1e4, 256},
    {"gemma3", kHalf, 1e6, 256, 1, Family::gemma3},
    {"gemma3n", kHalf, 1e6, 256, 1, Family::gemma3},
    {"glm", kInterleaved, 1e4, 128, 0.5},
    {"glm4", kInterleaved, 1e4, 128, 0.5},
    {"glm4_moe", kHalf, 1e4, 0, 0.5},
    {"glm4_moe_lite", kInterleaved, 1e4, 64, 1, Family::deepseek},
    {"gpt_neox", kHalf, 1e4, 0, 0.25, Family::neox},
    {"gpt_oss", kHalf, 1.5e5, 64},
    {"gptj", kInterleaved, 1e4, 0, 1, Family::gptj},
    {"granite"},
    {"granitemoe"},
    {"granitemoeshared"},
    {"helium", kInterleaved, 1e5, 128},
    {"hunyuan_v1_dense"},
    {"hunyuan_v1_moe"},
    {"jais2"},
    {"lfm2", kHalf, 1e6},
    {"lfm2_moe", kHalf, 1e6},
    {"llama"},
    {"llama4", kInterleaved, 5e5, 128},
    {"ministral"},
    {"ministral3", kHalf, 1e4, 128},
    {"mistral"},
    {"mixtral", kHalf, 1e6},
    {"mllama", kHalf, 5e5},
    {"nemotron", kHalf, 1e4, 0, 0.5},
    {"olmo"},
    {"olmo2"},
    {"olmo3", kHalf, 5e5, 0, 1, Family::olmo3},
    {"olmoe"},
    {"persimmon", kHalf, 1e4, 0, 0.5},
    {"phi", kHalf, 1e4, 0, 0.5},
    {"phi3"},
    {"phi4_multimodal"},
    {"qwen2"},
    {"qwen2_5_vl", kHalf, 1e6, 0, 1, Family::sectioned_axes, {16, 24, 24}},
    {"qwen2_moe"},
    {"qwen2_vl", kHalf, 1e6, 0, 1, Family::sectioned_axes, {16, 24, 24}},
    {"qwen3", kHalf, 1e4, 128},
    {"qwen3_5", kHalf, 1e4, 256, 0.25, Family::interleaved_axes, {11, 11, 10}},
    {"qwen3_5_moe", kHalf, 1e4, 256, 0.25, Family::interleaved_axes, {11, 11, 10}},
    {"qwen3_moe"},
    {"qwen3_next", kHalf, 1e4, 256, 0.25},
    {"qwen3_vl", kHalf, 5e5, 128, 1, Family::interleaved_axes, {24, 20, 20}},
    {"qwen3_vl_moe", kHalf, 5e5, 0, 1, Family::interleaved_axes, {24, 20, 20}},
    {"recurrent_gemma", kHalf, 1e4, 0, 0.5},
    {"seed_oss", kHalf, 1e4, 128},
    {"smollm3", kHalf, 2e6},
    {"solar_open", kHalf, 1e6, 128},
    {"stablelm", kHalf, 1e4, 0, 0.25},
    {"starcoder2"},
    {"vaultgemma", kHalf, 1e4, 256},
    {"youtu", kInterleaved, 1e4, 64, 1, Family::deepseek},
};

}  // namespace

ModelType find_model_type(std::string_view name) {
  // The text half of a multimodal model rotates as its whole does.
  for (const std::string_view suffix : {"_model", "_text"}) {
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  }
  for (const ModelType& type : kModelTypes) {
    if (type.name == name) return type;
  }
  return {.name = {}, .family = Family::unknown};
}

}  // namespace ropewalk::detail
