#include "driver/options.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <regex>

#include "workloads/names.hpp"

namespace ropewalk::perf {
namespace {

constexpr const char* kPeak = "peak";

bool is_wanted(const std::vector<std::string>& given, const std::string& name) {
  return given.empty() || std::find(given.begin(), given.end(), name) != given.end();
}

void add_selection_options(CLI::App& app, Options& options) {
  const auto names = names_for(Method{});
  std::vector<std::string> methods(names.begin(), names.end());
  methods.emplace_back(kPeak);
  app.add_option("--workload", options.workloads,
                 "Which to run, of multi_lora, decode_write, partial_rope, mla_concat, gqa_layer, "
                 "mla_layer, layer, host, device_functions, models and sweep; all by default")
      ->delimiter(',');
  app.add_option("--cases", options.case_files,
                 "JSON files of your own cases, in place of those; see perf/cases/README.md")
      ->type_name("FILE");
  auto* config = app.add_option_function<std::string>(
      "--config", [&options](const std::string& path) { options.model.config = path; },
      "A model's config.json or folder, to time that model's own calls");
  app.add_option("--shards", options.model.shards, "Time one of this many shards of its heads")
      ->check(CLI::Range(std::int64_t{1}, kMaxHeads))
      ->needs(config);
  app.add_option(
         "--kv-heads", options.model.kv_heads,
         "If the config gives no single number: one for each head size, in the layers' order")
      ->delimiter(',')
      ->check(CLI::Range(std::int64_t{1}, kMaxHeads))
      ->needs(config);
  app.add_option("--methods", options.methods,
                 "Which rows to time, with peak for the peak bandwidth; all by default")
      ->delimiter(',')
      ->check(CLI::IsMember(methods));
  app.add_option("--sweep-count", options.sweep_count, "Random shapes in the sweep")
      ->check(CLI::Range(1, 100000))
      ->capture_default_str();
  app.add_flag("--quick", options.quick,
               "Fewer sizes, and by default only the first four workloads");
}

void add_shape_options(CLI::App& app, Options& options) {
  const auto count = CLI::Range(std::int64_t{1}, kMaxCount);
  const auto width = CLI::Range(std::int64_t{2}, kMaxWidth);
  app.add_option("--is-neox-style", options.is_neox_style,
                 "true for half-split pairs, false for interleaved");
  app.add_option("--batch-size", options.batch_sizes, "Sequences")->delimiter(',')->check(count);
  app.add_option("--seq-len", options.seq_lens,
                 "Tokens of each sequence; in decode_write, its length so far")
      ->delimiter(',')
      ->check(count);
  app.add_option("--num-heads", options.num_heads, "Query heads; key heads keep their ratio")
      ->check(CLI::Range(std::int64_t{1}, kMaxHeads));
  app.add_option("--head-size", options.head_size, "For MLA, of the part that does not rotate")
      ->check(width);
  app.add_option("--rotary-dim", options.rotary_dim, "Channels that rotate")->check(width);
}

void add_overlap_option(CLI::App& app, Options& options) {
  std::map<std::string, Overlap> settings;
  for (const Overlap setting : {Overlap::off, Overlap::on, Overlap::early_loads})
    settings.emplace(name_of(setting), setting);
  const auto choose = [&options, settings](const std::string& name) {
    options.overlap = settings.at(name);
  };
  app.add_option_function<std::string>("--overlap", choose,
                                       "Whether a call may start before the one before it ends")
      ->check(CLI::IsMember(settings))
      ->default_str(name_of(options.overlap));
}

void add_result_options(CLI::App& app, Options& options) {
  auto* save_path = app.add_option_function<std::string>(
      "--save-path", [&options](const std::string& path) { options.save_path = path; },
      "A folder for report.html, results.json and results.csv");
  app.add_flag("--overwrite", options.overwrite, "Replace the results that are there")
      ->needs(save_path);
  auto* baseline = app.add_option("--baseline", options.baseline,
                                  "A saved run's folder; the run fails if a row has become slower");
  app.add_option("--margin", options.margin_percent, "By how many percent a row may be slower")
      ->needs(baseline)
      ->capture_default_str();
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

bool Options::wants(Method method) const {
  // The library's own row has another name in multi_lora.
  return is_wanted(methods, name_of(method)) ||
         (is_main(method) && is_wanted(methods, name_of(Method::ropewalk)));
}

bool Options::wants_peak() const { return is_wanted(methods, kPeak); }

Options parse_options(int argc, char** argv, bool has_gpu) {
  const std::map<std::string, Dtype> dtypes{
      {"float32", Dtype::float32}, {"float", Dtype::float32},     {"fp32", Dtype::float32},
      {"float16", Dtype::float16}, {"half", Dtype::float16},      {"fp16", Dtype::float16},
      {"bf16", Dtype::bfloat16},   {"bfloat16", Dtype::bfloat16}, {"float64", Dtype::float64},
      {"double", Dtype::float64},  {"fp64", Dtype::float64}};
  Options options;
  std::vector<std::string> dtype_names;
  std::string device = has_gpu ? "cuda" : "cpu";

  CLI::App app("Checks and times ropewalk beside plain Kokkos and the memory's limits.",
               "ropewalk_perf");
  app.footer("--kokkos-... and --benchmark_... flags work too, such as --benchmark_filter=REGEX.");
  add_selection_options(app, options);
  add_shape_options(app, options);
  add_overlap_option(app, options);
  add_result_options(app, options);
  app.add_option("--dtype", dtype_names, "Of the activations")
      ->delimiter(',')
      ->check(CLI::IsMember(dtypes));
  app.add_option("--seed", options.seed, "Of all inputs, and of the sweep's shapes")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--device", device, "cpu, cuda or cuda:N")->capture_default_str();
  app.add_option("--samples", options.samples, "Timings behind each row")
      ->check(CLI::Range(1, 10000))
      ->capture_default_str();
  app.add_option("--max-sets", options.max_sets, "The most input sets to rotate through")
      ->check(CLI::Range(1, 1 << 20))
      ->capture_default_str();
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
    if (!std::isfinite(options.margin_percent) || options.margin_percent < 0)
      throw CLI::ValidationError("--margin", "it needs to be a percentage of at least 0");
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
