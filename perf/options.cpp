#include "options.hpp"

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <map>
#include <regex>

namespace ropewalk::perf {
namespace {

void add_shape_options(CLI::App& app, Options& options) {
  const auto count = CLI::Range(std::int64_t{1}, std::int64_t{1} << 24);
  const auto width = CLI::Range(std::int64_t{2}, std::int64_t{1} << 16);
  app.add_option("--is-neox-style", options.is_neox_style,
                 "true for half-split pairs, false for interleaved");
  app.add_option("--batch-size", options.batch_sizes, "Sequences")->delimiter(',')->check(count);
  app.add_option("--seq-len", options.seq_lens, "Tokens of each sequence; in W2, its length so far")
      ->delimiter(',')
      ->check(count);
  app.add_option("--num-heads", options.num_heads, "Query heads; key heads keep their ratio")
      ->check(CLI::Range(1, 4096));
  app.add_option("--head-size", options.head_size, "In W4 and W6, of the part that does not rotate")
      ->check(width);
  app.add_option("--rotary-dim", options.rotary_dim, "Channels that rotate")->check(width);
}

void choose_device(const std::string& name, bool has_gpu, Options& options) {
  std::smatch match;
  if (!std::regex_match(name, match, std::regex("cpu|(?:cuda|gpu)(?::([0-9]{1,3}))?"))) {
    throw CLI::ValidationError("--device", "'" + name + "' is not cpu, cuda or cuda:N");
  }
  options.on_cpu = name == "cpu";
  if (!options.on_cpu && !has_gpu) {
    throw CLI::ValidationError("--device", "this build's Kokkos has no GPU backend; use cpu");
  }
  if (match[1].matched) options.gpu = std::stoi(match[1]);
}

}  // namespace

Options parse_options(int argc, char** argv, bool has_gpu) {
  const std::map<std::string, Dtype> dtypes{
      {"float32", Dtype::float32}, {"float", Dtype::float32},    {"fp32", Dtype::float32},
      {"float16", Dtype::float16}, {"half", Dtype::float16},     {"fp16", Dtype::float16},
      {"bf16", Dtype::bfloat16},   {"bfloat16", Dtype::bfloat16}};
  Options options;
  std::vector<std::string> dtype_names;
  std::string device = has_gpu ? "cuda" : "cpu";

  CLI::App app("Checks and times ropewalk beside plain Kokkos and the memory's limits.",
               "ropewalk_perf");
  app.footer("--kokkos-... and --benchmark_... flags work too, such as --benchmark_filter=REGEX.");
  app.add_option("--workload", options.workloads, "Which to run; all by default")
      ->delimiter(',')
      ->transform(
          CLI::IsMember({"W1", "W2", "W3", "W4", "W5", "W6", "layer", "host"}, CLI::ignore_case));
  add_shape_options(app, options);
  app.add_option("--dtype", dtype_names, "Of the activations")
      ->delimiter(',')
      ->check(CLI::IsMember(dtypes));
  app.add_option("--seed", options.seed, "Of all inputs")->check(CLI::NonNegativeNumber);
  app.add_option("--device", device, "cpu, cuda or cuda:N")->capture_default_str();
  app.add_option("--save-path", options.save_path, "A folder for results.json and results.csv");
  app.add_option("--samples", options.samples, "Timings behind each row")
      ->check(CLI::Range(1, 10000))
      ->capture_default_str();
  app.add_option("--max-sets", options.max_sets, "The most input sets to rotate through")
      ->check(CLI::Range(1, 1 << 20))
      ->capture_default_str();
  app.add_flag("--quick", options.quick, "A few sizes of W1 to W4");
  app.add_flag("--profile", options.profile, "Then print calls and time by region and kernel");

  std::vector<char*> ours{argv[0]};
  for (int i = 1; i < argc; ++i) {
    const std::string_view argument = argv[i];
    if (!argument.starts_with("--kokkos-") && !argument.starts_with("--benchmark_"))
      ours.push_back(argv[i]);
  }
  try {
    app.parse(static_cast<int>(ours.size()), ours.data());
    choose_device(device, has_gpu, options);
    if (options.rotary_dim.value_or(2) % 2 != 0) {
      throw CLI::ValidationError("--rotary-dim",
                                 "it needs to be even, since channels turn in pairs");
    }
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : 2);
  }
  for (const std::string& name : dtype_names) options.dtypes.push_back(dtypes.at(name));
  return options;
}

}  // namespace ropewalk::perf
