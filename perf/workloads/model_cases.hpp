#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace ropewalk::perf {

struct ModelChoice {
  std::filesystem::path config;
  std::int64_t shards = 1;
  std::vector<std::int64_t>
      kv_heads;  ///< One for each head size, if the config does not give one number.
};

/// The text of a case file, with the calls that one shard of a model makes.
std::string cases_of_model(const ModelChoice& choice);

}  // namespace ropewalk::perf
