// Continues a prompt with a model from its Hugging Face folder, and prints the new tokens.
#include "llama.hpp"

#include <charconv>
#include <iostream>
#include <set>
#include <string_view>

namespace {

int whole_number(std::string_view text, const std::string& what, std::size_t limit) {
  std::size_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size() && value < limit)
    return static_cast<int>(value);
  throw std::runtime_error(what + " is " + std::string(text) +
                           "; it needs to be a whole number below " + std::to_string(limit));
}

/// Other models have weights of the same names, and would run but give wrong tokens.
void require_llama(const nlohmann::json& config, int tokens) {
  const std::string type = config.value("model_type", "");
  if (!std::set<std::string>{"llama", "mistral", "qwen2", "qwen3"}.contains(type))
    throw std::runtime_error("the model is " + type + ", and not llama, mistral, qwen2 or qwen3");
  if (config.value("hidden_act", "silu") != "silu")
    throw std::runtime_error("hidden_act needs to be silu");
  const auto window = config.value("sliding_window", nlohmann::json(4096));
  if (config.value("use_sliding_window", type == "mistral") && !window.is_null() && tokens > window)
    throw std::runtime_error("this example does not go past the model's sliding_window");
}

void generate(const std::filesystem::path& folder, const std::string& format,
              std::string_view how_many, const std::vector<std::string_view>& prompt) {
  const ropewalk::RopeConfig rope = ropewalk::read_config(folder);
  const auto config = nlohmann::json::parse(std::ifstream(folder / "config.json"));
  const int count = whole_number(how_many, "the count", 1 << 20);
  const int total = count + static_cast<int>(prompt.size());
  require_llama(config, total);
  const example::Sizes sizes{config.at("vocab_size"), config.at("hidden_size"),
                             config.at("intermediate_size"), config.value("rms_norm_eps", 1e-6)};
  std::vector<int> tokens;
  tokens.reserve(prompt.size());
  for (const std::string_view token : prompt)
    tokens.push_back(whole_number(token, "a token", sizes.vocabulary));

  example::Llama model(example::Checkpoint(folder), rope, sizes,
                       config.value("tie_word_embeddings", false), total, format);
  const auto ends = config.value("eos_token_id", nlohmann::json());  // None, one or a list.
  for (int i = 0; i < count; ++i) {
    tokens = {model.next(tokens)};
    std::cout << tokens[0] << ' ' << std::flush;
    if (std::count(ends.begin(), ends.end(), tokens[0]) > 0) break;
  }
  std::cout << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  if (argc < 5) {
    std::cerr << "usage: ropewalk_llama FOLDER CACHE_FORMAT COUNT TOKEN...\n";
    return 2;
  }
  try {
    generate(argv[1], argv[2], argv[3], {argv + 4, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "ropewalk_llama: " << error.what() << '\n';
    return 2;
  }
}
