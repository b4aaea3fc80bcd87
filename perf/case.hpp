#pragma once

#include <cstdint>
#include <string>
#include <vector>

// What is measured, without any memory.
namespace ropewalk::perf {

enum class Dtype { float32, float16, bfloat16 };
enum class Job { grouped_query, concat, latent, layer };
enum class Source { none, table, per_token, stacked };
enum class CacheOrder { none, nhd, hnd, x_packed };

/// One way to do a case's work.
enum class Arm {
  ropewalk,
  computed,  ///< With computed angles in place of the table.
  mrope,     ///< With three position axes.
  mrope_computed,
  separate,  ///< One call for each step.
  batched,
  non_batched,
  single_table,  ///< As if every token had the first adapter.
  rotating,      ///< The concat, with the rotation too.
  plain_kokkos,
  kokkos_blas,
  empty_launch,
  touch,
};

inline constexpr std::int64_t kPositions = 8192;
inline constexpr double kBase = 10000;
inline constexpr int kAdapters = 4;  ///< Adapter j has the linear factor 2^j.

struct Case {
  std::string workload;
  std::string variant{};
  Job job = Job::grouped_query;
  Dtype dtype = Dtype::bfloat16;
  std::int64_t batch = 1;
  std::int64_t seq_len = 1;
  std::int64_t q_heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_size = 128;  ///< For MLA, of the part that does not rotate.
  std::int64_t rotary_dim = 128;
  bool interleaved = false;
  Source angles = Source::table;
  bool packed_qkv = false;
  CacheOrder cache = CacheOrder::none;
  std::int64_t page_size = 16;
  bool decodes = false;  ///< One new token for each sequence, placed by block table.
  bool store_k = true;
  bool norm = false;
  bool fp8 = false;
  bool times_the_host = false;
  std::vector<Arm> arms{};

  [[nodiscard]] std::int64_t tokens() const { return decodes ? batch : batch * seq_len; }
  [[nodiscard]] std::int64_t element_size() const { return dtype == Dtype::float32 ? 4 : 2; }
  [[nodiscard]] bool has_ceiling() const { return !times_the_host && job != Job::layer; }
  [[nodiscard]] std::string name() const;

  /// The least that the job must read and write, not counting angles and indices.
  [[nodiscard]] std::int64_t bytes_moved() const;

  /// How much of a processor's cache one set of inputs takes.
  [[nodiscard]] std::int64_t bytes_touched() const;

  [[nodiscard]] std::int64_t pages_per_sequence() const;
  [[nodiscard]] std::int64_t pages(std::int64_t sets) const;
  [[nodiscard]] std::int64_t bytes_allocated(std::int64_t sets) const;
};

const char* name_of(Arm arm);
const char* name_of(Dtype dtype);

}  // namespace ropewalk::perf
