#include "driver/runner.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "driver/profiler.hpp"
#include "workloads/names.hpp"
#include "workloads/operands.hpp"

namespace ropewalk::perf {
namespace {

constexpr int kProfiledCalls = 10;
constexpr double kQuickCpuBytes = 1 << 30;

// A sample of about a millisecond hides the cost of starting it.
constexpr double kSampleSeconds = 1e-3;
constexpr double kHostSampleSeconds = 4e-4;

// Enough to tell the ceiling's kernels apart, where set-up has to be quick.
constexpr double kShortTrialSeconds = 1.5e-4;
constexpr std::size_t kShortTrialSets = 100;

double median_of(const std::vector<double>& sorted) { return Measurement{sorted}.median(); }

std::vector<double> sorted_per_call(std::vector<double> seconds, const std::vector<Work>& calls) {
  for (double& sample : seconds) sample /= static_cast<double>(calls.size());
  std::sort(seconds.begin(), seconds.end());
  return seconds;
}

}  // namespace

double Measurement::quantile(double fraction) const {
  const double place = fraction * static_cast<double>(seconds.size() - 1);
  return std::lerp(seconds[static_cast<std::size_t>(place)],
                   seconds[static_cast<std::size_t>(std::ceil(place))], place - std::floor(place));
}

double Runner::measure_peak_bandwidth() {
  constexpr std::int64_t row = 1 << 16;
  const std::int64_t wanted =
      std::max(8 * machine_.cache_bytes, std::int64_t{machine_.is_gpu ? 4096 : 1024} << 20);
  const std::int64_t rows = std::min(wanted, machine_.free_bytes / 4) / row;
  const auto memory = machine_.allocate(rows * row);
  const Moves all{rows, {{memory.get(), row, 0, 1, row, true}}};
  const std::int64_t bytes = 2 * rows * row;
  return static_cast<double>(bytes) / median_of(time_ceiling({all}, bytes, false));
}

double Runner::measure_empty_launch() {
  return median_of(time({[&] { machine_.launch_nothing(); }}, 0));
}

Measurement Runner::measure(const Case& shape, Method method) {
  if (open_.name != shape.name()) open_ = {shape.name(), sets_for(shape)};
  std::vector<double> seconds;
  if (method == Method::plain_copy) {
    in_region(name_of(method), [&] { seconds = time_plain_copy(shape); });
    open_.copy_seconds = median_of(seconds);
  } else if (method == Method::ceiling) {
    const std::vector<Moves> moves = fixture_for(shape).moves();
    const bool short_trials = shape.yardstick == Yardstick::plain_copy;
    in_region(name_of(method),
              [&] { seconds = time_ceiling(moves, bytes_moved(shape), short_trials); });
    open_.ceiling_seconds = median_of(seconds);
  } else {
    seconds = time_method(shape, method);
  }
  return {seconds, open_.ceiling_seconds, open_.copy_seconds,
          shape.has_yardstick() && open_.sets * bytes_in_use(shape) < 4 * machine_.cache_bytes};
}

std::int64_t Runner::sets_for(const Case& shape) const {
  const auto fits = [&](std::int64_t sets) {
    // The plain copy's memory is freed before the case's own is allocated.
    const double copied = shape.yardstick == Yardstick::plain_copy
                              ? static_cast<double>(sets * bytes_moved(shape))
                              : 0;
    return std::max(bytes_allocated(shape, sets), copied) <=
           static_cast<double>(machine_.free_bytes) / (sets == 1 ? 2 : 4);
  };
  if (!shape.has_yardstick()) return fits(1) ? 1 : 0;
  std::int64_t sets =
      std::min(4 * machine_.cache_bytes / bytes_in_use(shape) + 1, options_.max_sets);
  // Filling gigabytes would take a CPU with a large cache minutes.
  if (options_.quick && !machine_.is_gpu) {
    sets = std::clamp<std::int64_t>(
        static_cast<std::int64_t>(kQuickCpuBytes / bytes_allocated(shape, 1)), 1, sets);
  }
  while (sets > 0 && !fits(sets)) sets = sets * 7 / 8;
  return sets;
}

Fixture& Runner::fixture_for(const Case& shape) {
  if (!open_.fixture) open_.fixture = machine_.make_fixture(shape, open_.sets, options_.seed);
  return *open_.fixture;
}

void Runner::check(const Case& shape, Method method) {
  const Outcome outcome = fixture_for(shape).check(method);
  if (outcome.wrong != 0)
    throw std::runtime_error(std::to_string(outcome.wrong) +
                             " rows differ from the float64 reference");
  if (!is_main(method) && !is_one_of(method, Method::separate, Method::non_batched)) return;
  if (open_.checksum.value_or(outcome.checksum) != outcome.checksum)
    throw std::runtime_error("its bits differ from those of the case's first method");
  open_.checksum = outcome.checksum;
}

/// Goes round the sets until that should take `seconds`, if each call moves `bytes`.
std::vector<Work> Runner::repeated(const std::vector<Work>& one_per_set, std::int64_t bytes,
                                   double seconds) const {
  const double guess = 1.5e-6 + static_cast<double>(bytes) / (machine_.is_gpu ? 3e12 : 3e10);
  std::vector<Work> calls;
  do {
    calls.insert(calls.end(), one_per_set.begin(), one_per_set.end());
  } while (static_cast<double>(calls.size()) * guess < seconds);
  return calls;
}

std::vector<double> Runner::time(const std::vector<Work>& one_per_set, std::int64_t bytes) {
  std::vector<Work> calls = repeated(one_per_set, bytes, kSampleSeconds);
  if (!machine_.is_gpu && calls.size() > one_per_set.size()) {
    // On a CPU, a call that is bound by arithmetic takes many times as long as its bytes suggest.
    const double rounds = std::ceil(kSampleSeconds / machine_.time(one_per_set, 1).front());
    const double enough = rounds * static_cast<double>(one_per_set.size());
    if (enough < static_cast<double>(calls.size())) calls.resize(static_cast<std::size_t>(enough));
  }
  return sorted_per_call(machine_.time(calls, options_.samples), calls);
}

std::vector<double> Runner::time_method(const Case& shape, Method method) {
  std::vector<Work> calls;
  if (method == Method::empty_launch) {
    calls.emplace_back([&] { machine_.launch_nothing(); });
  } else {
    check(shape, method);
    for (std::int64_t set = 0; set < open_.sets; ++set)
      calls.push_back(open_.fixture->work(method, set));
  }
  // The layer's projection outweighs its bytes many times over.
  const std::int64_t bytes = bytes_moved(shape) * (shape.with_blas ? 100 : 1);
  std::vector<double> seconds;
  in_region(name_of(method), [&] {
    if (shape.times_the_host) {
      const std::vector<Work> many = repeated(calls, bytes, kHostSampleSeconds);
      seconds = sorted_per_call(machine_.time_host(many, 10 * options_.samples), many);
    } else {
      seconds = time(calls, bytes);
    }
  });
  if (!options_.profile) return seconds;
  profile([&] {
    in_region(shape.name(), [&] {
      for (std::size_t i = 0; i < kProfiledCalls; ++i)
        in_region(name_of(method), calls[i % calls.size()]);
    });
  });
  return seconds;
}

std::vector<double> Runner::time_plain_copy(const Case& shape) {
  const auto rounded_up = [](std::int64_t value, std::int64_t unit) {
    return (value + unit - 1) / unit * unit;
  };
  // Half of the bytes are read and half written. Each array starts on a cache line of its own.
  const std::int64_t bytes = rounded_up(bytes_moved(shape) / 2, 16);
  const std::int64_t stride = rounded_up(bytes, 256);
  const auto memory = machine_.allocate(2 * open_.sets * stride);
  std::vector<Work> calls;
  for (std::int64_t set = 0; set < open_.sets; ++set) {
    char* from = memory.get() + set * stride;
    calls.push_back(machine_.plain_copy(from + open_.sets * stride, from, bytes));
  }
  return time(calls, 2 * bytes);
}

/// Tries each kernel that makes the moves, and times the fastest in full.
std::vector<double> Runner::time_ceiling(const std::vector<Moves>& sets, std::int64_t bytes,
                                         bool short_trials) {
  std::vector<std::vector<Work>> ways;
  for (const Moves& moves : sets) {
    const std::vector<Work> kernels = machine_.ways_to_move(moves);
    ways.resize(kernels.size());
    for (std::size_t i = 0; i < kernels.size(); ++i) ways[i].push_back(kernels[i]);
  }
  std::vector<double> trials;
  trials.reserve(ways.size());
  for (std::vector<Work> way : ways) {
    if (short_trials) way.resize(std::min(way.size(), kShortTrialSets));
    const std::vector<Work> calls =
        repeated(way, bytes, short_trials ? kShortTrialSeconds : kSampleSeconds);
    trials.push_back(
        median_of(sorted_per_call(machine_.time(calls, std::min(options_.samples, 3)), calls)));
  }
  return time(ways[std::min_element(trials.begin(), trials.end()) - trials.begin()], bytes);
}

}  // namespace ropewalk::perf
