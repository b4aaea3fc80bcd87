// Makes up a decode step, and checks and times the two ways of decode_attention.hpp.
//
//   ropewalk_decode_attention [sequences [longest length [format]]]
#include "decode_attention.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "cache_formats.hpp"

namespace example {

template <class V>
auto on_host(const V& view) {
  return Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), view);
}

/// A View whose elements, in memory order, are the results of next().
template <class V, class Next, class... Extents>
V filled(const char* label, Next next, Extents... extents) {
  V view(std::string(label), extents...);
  const auto host = Kokkos::create_mirror_view(view);
  std::generate_n(host.data(), host.size(), next);
  Kokkos::deep_copy(view, host);
  return view;
}

auto every_slot(std::size_t slots) {
  return ropewalk::slot_mapping(filled<View<int*>>(
      "slots", [slot = 0]() mutable { return slot++; }, slots));
}

/// The keys and the values of every slot, dequantised.
std::pair<Heads, Heads> contents_of(const Exec& exec, const Step& step) {
  const std::size_t slots = step.block_table.size() * kPageSize;
  const Heads keys("keys", slots, kKvHeads), values("values", slots, kKvHeads);
  const auto all = every_slot(slots);
  ropewalk::gather_kv_cache(exec, keys, values, step.cache, all);
  exec.fence();
  return {keys, values};
}

/// The lengths fall from `longest` towards half of it, and the pages are shuffled.
Step made_up_step(const Exec& exec, int sequences, int longest, const std::string& format) {
  std::minstd_rand random;
  const auto noise = [&] { return static_cast<float>(random() % 4096) / 1024 - 2; };
  const int pages_each = (longest + kPageSize - 1) / kPageSize;
  std::vector<int> pages(static_cast<std::size_t>(sequences) * pages_each);
  std::iota(pages.begin(), pages.end(), 0);
  std::shuffle(pages.begin(), pages.end(), random);
  std::size_t page = 0;
  const auto next_page = [&] { return pages[page++]; };
  const auto falling_from = [&](const char* label, int first) {
    std::int64_t sequence = 0;
    const auto next = [&] {
      return first - static_cast<int>(sequence++ * longest / 2 / sequences);
    };
    return filled<View<int*>>(label, next, sequences);
  };
  const Cache cache = make_cache<bfloat16>(format, {pages.size(), kPageSize, kKvHeads, kHeadSize});
  const std::size_t slots = pages.size() * kPageSize;
  const auto keys = filled<Heads>("keys", noise, slots, kKvHeads);
  const auto values = filled<Heads>("values", noise, slots, kKvHeads);
  const auto all = every_slot(slots);
  ropewalk::write_kv_cache(exec, keys, values, cache, all);
  exec.fence();
  return {
      .q = filled<Heads>("q", noise, sequences, kQueryHeads),
      .k = filled<Heads>("k", noise, sequences, kKvHeads),
      .v = filled<Heads>("v", noise, sequences, kKvHeads),
      .out = Heads("out", sequences, kQueryHeads),
      .q_weight = filled<View<bfloat16*>>("q_weight", noise, kHeadSize),
      .k_weight = filled<View<bfloat16*>>("k_weight", noise, kHeadSize),
      .phase_steps = ropewalk::make_phase_steps(exec, ropewalk::make_frequencies(kHeadSize, kBase)),
      .cache = cache,
      .block_table = filled<View<int**>>("block_table", next_page, sequences, pages_each),
      .lengths = falling_from("lengths", longest),
      .positions = falling_from("positions", longest - 1)};
}

template <class V>
bool have_same_bits(const V& a, const V& b) {
  return std::memcmp(on_host(a).data(), on_host(b).data(), a.size() * sizeof(bfloat16)) == 0;
}

/// Whether the first sequence's output is a plain softmax's in float64, to bfloat16's precision.
bool is_attention(const Step& step, const Heads& all_keys, const Heads& all_values) {
  const auto q = on_host(step.q), out = on_host(step.out);
  const auto keys = on_host(all_keys), values = on_host(all_values);
  const auto table = on_host(step.block_table);
  const int length = on_host(step.lengths)(0);
  for (int h = 0; h < kQueryHeads; ++h) {
    double total = 0;
    double sums[kHeadSize] = {};
    for (int token = 0; token < length; ++token) {
      const int slot = table(0, token / kPageSize) * kPageSize + token % kPageSize;
      const bfloat16* k = &keys(slot, h / kGroup, 0);
      const bfloat16* v = &values(slot, h / kGroup, 0);
      const double dot = std::inner_product(k, k + kHeadSize, &q(0, h, 0), 0.0);
      const double weight = std::exp(dot / std::sqrt(kHeadSize));
      total += weight;
      for (int c = 0; c < kHeadSize; ++c) sums[c] += weight * v[c];
    }
    for (int c = 0; c < kHeadSize; ++c) {
      const double exact = sums[c] / total;
      if (!(std::abs(out(0, h, c) - exact) <= std::abs(exact) / 256 + 1e-5)) return false;
    }
  }
  return true;
}

/// The median over several batches of calls, after one batch to warm up.
template <class Call>
double microseconds(const Exec& exec, const Call& call) {
  const auto time_a_batch = [&] {
    constexpr int calls = kOnGpu ? 100 : 2;
    exec.fence();
    const Kokkos::Timer timer;
    for (int i = 0; i < calls; ++i) call();
    exec.fence();
    return timer.seconds() * 1e6 / calls;
  };
  time_a_batch();
  std::vector<double> times(9);
  std::generate(times.begin(), times.end(), time_a_batch);
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

int run(int sequences, int longest, const std::string& format) {
  const Exec exec;

  const Step fused = made_up_step(exec, sequences, longest, format);
  const Attention with_prologue(exec, fused, true);
  const auto one_launch = [&] { with_prologue.launch(exec); };

  const Step before = made_up_step(exec, sequences, longest, format);
  Step after = before;
  after.q = Heads("rotated_q", sequences, kQueryHeads);
  const Attention attention(exec, after, false);
  const auto two_launches = [&] {
    call_prologue(exec, before, after.q);
    attention.launch(exec);
  };

  one_launch();
  two_launches();
  exec.fence();
  const auto [keys, values] = contents_of(exec, after);
  const auto [fused_keys, fused_values] = contents_of(exec, fused);
  const bool same = have_same_bits(fused.out, after.out) && have_same_bits(fused_keys, keys) &&
                    have_same_bits(fused_values, values);
  const bool right = is_attention(after, keys, values);

  std::printf("Decode attention on %s: %d sequences of up to %d tokens in %s\n", Exec::name(),
              sequences, longest, format.c_str());
  std::printf("  rope_and_cache, then attention  %9.1f us\n", microseconds(exec, two_launches));
  std::printf("  one kernel that does both       %9.1f us\n", microseconds(exec, one_launch));
  std::printf("  the attention alone             %9.1f us\n",
              microseconds(exec, [&] { attention.launch(exec); }));
  std::printf("The two outputs and caches %s.\n", same ? "have the same bits" : "DIFFER");
  std::printf("The output %s float64.\n", right ? "agrees with" : "DIFFERS from");
  return same && right ? 0 : 1;
}

}  // namespace example

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const int sequences = argc > 1 ? std::atoi(argv[1]) : example::kOnGpu ? 64 : 3;
  const int longest = argc > 2 ? std::atoi(argv[2]) : example::kOnGpu ? 1024 : 150;
  if (sequences < 1 || longest < 1) {
    std::fprintf(stderr,
                 "Usage: %s [sequences [longest length [format]]], with counts of at least 1\n",
                 argv[0]);
    return 2;
  }
  try {
    return example::run(sequences, longest, argc > 3 ? argv[3] : "bfloat16");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
