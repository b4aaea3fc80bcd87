#include "runner.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "profiler.hpp"

namespace ropewalk::perf {
namespace {

constexpr int kProfiledCalls = 10;
constexpr std::int64_t kQuickCpuBytes = std::int64_t{1} << 30;

double median_of(const std::vector<double>& sorted) { return Measurement{sorted}.quantile(0.5); }

}  // namespace

double Measurement::quantile(double fraction) const {
  const double place = fraction * static_cast<double>(seconds.size() - 1);
  return std::lerp(seconds[static_cast<std::size_t>(place)],
                   seconds[static_cast<std::size_t>(std::ceil(place))], place - std::floor(place));
}

Runner::Runner(Machine& machine, const Options& options) : machine_(machine), options_(options) {
  constexpr std::int64_t row = 1 << 16;
  const std::int64_t wanted =
      std::max(8 * machine.cache_bytes, std::int64_t{machine.is_gpu ? 4096 : 1024} << 20);
  const std::int64_t rows = std::min(wanted, machine.free_bytes / 4) / row;
  empty_launch_ = median_of(time({[&] { machine.launch_nothing(); }}, 0, options.samples));
  const auto memory = machine.allocate(rows * row);
  const Moves all{rows, {{memory.get(), row, 0, 1, row, true}}};
  stream_ =
      static_cast<double>(2 * rows * row) / median_of(time_fastest_touch({all}, 2 * rows * row));
}

std::int64_t Runner::sets_for(const Case& shape) const {
  if (!shape.has_ceiling()) return shape.bytes_allocated(1) < machine_.free_bytes / 2 ? 1 : 0;
  std::int64_t sets =
      std::min(4 * machine_.cache_bytes / shape.bytes_touched() + 1, options_.max_sets);
  // Filling gigabytes would take a CPU with a large cache minutes.
  if (options_.quick && !machine_.is_gpu) {
    sets = std::clamp<std::int64_t>(kQuickCpuBytes / shape.bytes_allocated(1), 1, sets);
  }
  while (sets > 0 && shape.bytes_allocated(sets) > machine_.free_bytes / (sets == 1 ? 2 : 4))
    sets = sets * 7 / 8;
  return sets;
}

std::vector<double> Runner::time(const std::vector<Work>& one_per_set, std::int64_t bytes,
                                 int samples, bool host_only) {
  // A sample of about a millisecond hides the cost of starting it.
  const double guess = 1.5e-6 + static_cast<double>(bytes) / (machine_.is_gpu ? 3e12 : 3e10);
  std::vector<Work> calls;
  do {
    calls.insert(calls.end(), one_per_set.begin(), one_per_set.end());
  } while (static_cast<double>(calls.size()) * guess < (host_only ? 4e-4 : 1e-3));
  auto seconds =
      host_only ? machine_.time_host(calls, 10 * samples) : machine_.time(calls, samples);
  for (double& sample : seconds) sample /= static_cast<double>(calls.size());
  std::sort(seconds.begin(), seconds.end());
  return seconds;
}

std::vector<double> Runner::time_fastest_touch(const std::vector<Moves>& sets, std::int64_t bytes) {
  std::vector<std::vector<Work>> ways;
  for (const Moves& moves : sets) {
    const std::vector<Work> touches = machine_.touches(moves);
    ways.resize(touches.size());
    for (std::size_t i = 0; i < touches.size(); ++i) ways[i].push_back(touches[i]);
  }
  std::vector<double> trials;
  trials.reserve(ways.size());
  for (const auto& way : ways)
    trials.push_back(median_of(time(way, bytes, std::min(options_.samples, 3))));
  return time(ways[std::min_element(trials.begin(), trials.end()) - trials.begin()], bytes,
              options_.samples);
}

void Runner::open(const Case& shape) {
  if (open_case_ == shape.name()) return;
  fixture_.reset();
  open_case_.clear();
  sets_ = sets_for(shape);
  fixture_ = machine_.make_fixture(shape, sets_, options_.seed);
  open_case_ = shape.name();
  checksum_.reset();
  touch_.clear();
  if (!shape.has_ceiling()) return;
  std::vector<Moves> moves;
  for (std::int64_t set = 0; set < sets_; ++set) moves.push_back(fixture_->moves(set));
  in_region(name_of(Arm::touch), [&] { touch_ = time_fastest_touch(moves, shape.bytes_moved()); });
}

void Runner::check(Arm arm) {
  const Outcome outcome = fixture_->check(arm);
  if (outcome.wrong != 0)
    throw std::runtime_error(std::to_string(outcome.wrong) +
                             " rows differ from the float64 reference");
  if (arm != Arm::ropewalk && arm != Arm::separate && arm != Arm::batched &&
      arm != Arm::non_batched)
    return;
  if (checksum_.value_or(outcome.checksum) != outcome.checksum) {
    throw std::runtime_error("its bits differ from those of the case's first arm");
  }
  checksum_ = outcome.checksum;
}

Measurement Runner::measure(const Case& shape, Arm arm) {
  open(shape);
  Measurement result{touch_, touch_.empty() ? 0 : median_of(touch_),
                     !touch_.empty() && sets_ * shape.bytes_touched() < 4 * machine_.cache_bytes};
  if (arm == Arm::touch) return result;

  std::vector<Work> calls;
  if (arm == Arm::empty_launch) {
    calls.emplace_back([&] { machine_.launch_nothing(); });
  } else {
    check(arm);
    for (std::int64_t set = 0; set < sets_; ++set) calls.push_back(fixture_->work(arm, set));
  }
  // The layer's projection outweighs its bytes many times over.
  const std::int64_t bytes = shape.bytes_moved() * (shape.job == Job::layer ? 100 : 1);
  in_region(name_of(arm),
            [&] { result.seconds = time(calls, bytes, options_.samples, shape.times_the_host); });
  if (!options_.profile) return result;
  profile([&] {
    in_region(shape.name(), [&] {
      for (std::size_t i = 0; i < kProfiledCalls; ++i)
        in_region(name_of(arm), calls[i % calls.size()]);
    });
  });
  return result;
}

}  // namespace ropewalk::perf
