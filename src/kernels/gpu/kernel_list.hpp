#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "arch/launch_bounds.hpp"
#include "kernels/gpu/gpu_size.hpp"
#include "kernels/variant.hpp"

// Every forward kernel of a GPU. A call takes the first entry that serves it, which never changes
// its result.
namespace ropewalk::detail {

enum class Mapping {
  channels,  ///< channel_kernel.hpp: the commonest calls.
  tiles,     ///< tile_kernel.hpp: the commonest calls on contiguous tokens.
  teams,     ///< team_kernel.hpp: every call.
};

/// As the sizes of their elements, so that they can be combined.
enum Types : unsigned { kBytes = 1, k16Bits = 2, kFloats = 4, kDoubles = 8 };

/// In the channel mapping, what each thread and each block take.
enum class Threads {
  one_head,      ///< The least latency.
  two_heads,     ///< They share the thread's indices and angles.
  small_blocks,  ///< One head, in blocks of one warp: the best for short rows far apart.
  batches,       ///< Two heads, with the code for a batch's gaps and for the inverse.
  any_heads,     ///< For calls of any size: two heads without a batch's code, or a team's many.
};

/// What an entry serves, or what a call needs.
struct Features {
  Mapping mapping;
  unsigned types;
  StepAxis steps;
  AngleAxis angles;
  CacheAxis cache = CacheAxis::any;
  Threads threads = Threads::one_head;
  int pack_bytes = kWidestPackBytes;  ///< 0 for single elements, which also have 64-bit strides.
  bool splits_packs = false;          ///< The rotary width or offset splits one.
  bool loops = false;  ///< Teams take heads in turn, or some array runs along the tokens.
};

struct KernelEntry : Features {
  LaunchBounds bounds{};
};

namespace kernel_list {

using enum StepAxis;
using enum Threads;
using Angles = AngleAxis;
using Cache = CacheAxis;

/// Two heads that take a norm just fit in 64 registers. Left to itself the compiler may take a few
/// more, which costs a block and a tenth of the speed.
constexpr KernelEntry channels(unsigned types, StepAxis steps, Angles angles, Cache cache,
                               Threads threads, int pack_bytes = kWidestPackBytes) {
  return {{Mapping::channels, types, steps, angles, cache, threads, pack_bytes},
          {.block_threads = threads == small_blocks ? 32U : 128U,
           .resident_blocks = threads == two_heads && steps != plain ? 8U : 0U}};
}

constexpr KernelEntry tiles(unsigned types, StepAxis steps) {
  return {{Mapping::tiles, types, steps, types == kBytes ? Angles::none : angles_for(steps)},
          {.block_threads = 256, .resident_blocks = 3}};
}

enum Rows {
  kOneRow,  ///< A thread takes one head, which suits a short call.
  kAtOnce,  ///< All of a team's heads are in scratch memory together.
  kLoops,   ///< Any heads, with any strides.
};

/// These bounds leave a thread 64 registers, or else 128.
constexpr KernelEntry teams(unsigned types, StepAxis steps, int pack_bytes, Rows rows) {
  return {{Mapping::teams, types, steps, types == kBytes ? Angles::none : angles_for(steps),
           Cache::any, rows == kOneRow ? one_head : any_heads, pack_bytes,
           rows == kLoops || steps != shift, rows == kLoops},
          {.block_threads = kWidestTeam,
           .resident_blocks = pack_bytes == 0 || rows == kOneRow ? 1U : 2U}};
}

inline constexpr std::array kEntries{
    // Concats, and a norm or a write alone.
    channels(k16Bits, plain, Angles::none, Cache::none, one_head),
    channels(k16Bits, plain, Angles::none, Cache::none, two_heads),
    channels(k16Bits, norm, Angles::none, Cache::none, one_head),
    channels(k16Bits, plain, Angles::none, Cache::simple, one_head),
    channels(k16Bits, plain, Angles::none, Cache::simple, two_heads),
    channels(k16Bits, plain, Angles::none, Cache::any, any_heads),
    channels(k16Bits, encoded, Angles::none, Cache::simple, one_head),

    // A table of floats.
    channels(k16Bits | kFloats, plain, Angles::float_table, Cache::none, one_head),
    channels(k16Bits, plain, Angles::float_table, Cache::none, small_blocks),
    channels(k16Bits, plain, Angles::float_table, Cache::none, batches),
    channels(k16Bits, plain, Angles::float_table, Cache::simple, one_head),
    channels(k16Bits, plain, Angles::float_table, Cache::simple, two_heads),
    channels(k16Bits, plain, Angles::float_table, Cache::any, one_head),
    channels(k16Bits, norm, Angles::float_table, Cache::none, one_head),
    channels(k16Bits, norm, Angles::float_table, Cache::none, two_heads),
    channels(k16Bits, norm, Angles::float_table, Cache::simple, one_head),
    channels(k16Bits, norm, Angles::float_table, Cache::simple, two_heads),
    channels(k16Bits, encoded, Angles::float_table, Cache::simple, one_head),
    channels(k16Bits, encoded, Angles::float_table, Cache::simple, two_heads),

    // Computed angles.
    channels(k16Bits, plain, Angles::computed, Cache::none, one_head),
    channels(k16Bits, plain, Angles::computed, Cache::none, small_blocks),
    channels(k16Bits, plain, Angles::computed, Cache::simple, one_head),
    channels(k16Bits, plain, Angles::computed, Cache::simple, two_heads),
    channels(k16Bits, norm, Angles::computed, Cache::none, one_head),
    channels(k16Bits, norm, Angles::computed, Cache::none, two_heads),
    channels(k16Bits, norm, Angles::computed, Cache::simple, one_head),
    channels(k16Bits, norm, Angles::computed, Cache::simple, two_heads),
    channels(k16Bits, encoded, Angles::computed, Cache::simple, one_head),
    channels(k16Bits, encoded, Angles::computed, Cache::simple, two_heads),

    // A table of the activations' type, as some engines and transformers have.
    channels(k16Bits, plain, Angles::native_table, Cache::none, one_head),
    channels(k16Bits, plain, Angles::native_table, Cache::none, small_blocks),
    channels(k16Bits, plain, Angles::native_table, Cache::none, batches),
    channels(k16Bits, plain, Angles::native_table, Cache::simple, one_head),
    channels(k16Bits, plain, Angles::native_table, Cache::any, one_head),
    channels(k16Bits, plain, Angles::native_table, Cache::any, two_heads),
    channels(k16Bits, encoded, Angles::native_table, Cache::simple, one_head),
    channels(k16Bits, encoded, Angles::native_table, Cache::simple, two_heads),

    // Multi-LoRA RoPE and M-RoPE.
    channels(k16Bits | kFloats, plain, Angles::any, Cache::none, one_head),
    channels(k16Bits, plain, Angles::any, Cache::none, two_heads),

    // Rotary widths such as 24, 72 and 120, and doubles. Teams reach only two thirds of their
    // speed.
    channels(k16Bits, plain, Angles::float_table, Cache::simple, any_heads, 8),
    channels(kDoubles, plain, Angles::native_table, Cache::simple, any_heads),

    tiles(k16Bits | kFloats, plain),
    tiles(k16Bits | kFloats, encoded),
    tiles(k16Bits, gather),

    teams(k16Bits, extended, 16, kOneRow),
    teams(k16Bits | kFloats, extended, 16, kAtOnce),
    teams(k16Bits | kFloats | kDoubles, extended, 16, kLoops),
    teams(k16Bits, extended, 8, kLoops),
    teams(k16Bits, extended, 4, kLoops),
    teams(kBytes, plain, 16, kLoops),
    teams(k16Bits, gather, 16, kOneRow),
    teams(k16Bits | kFloats, gather, 16, kAtOnce),
    teams(kBytes | k16Bits | kFloats, gather, 16, kLoops),
    teams(k16Bits, gather, 4, kLoops),
    teams(kFloats, shift, 32, kOneRow),  // Eight quantised keys.
    teams(kFloats, shift, 32, kAtOnce),
    teams(k16Bits, shift, 16, kAtOnce),
    teams(k16Bits | kFloats, shift, 16, kLoops),

    teams(kBytes, plain, 0, kLoops),
    teams(kBytes, gather, 0, kLoops),
    teams(k16Bits | kFloats | kDoubles, extended, 0, kLoops),
    teams(k16Bits | kFloats | kDoubles, gather, 0, kLoops),
    teams(k16Bits | kFloats | kDoubles, shift, 0, kLoops),
};

}  // namespace kernel_list

inline constexpr const auto& kKernels = kernel_list::kEntries;

constexpr bool serves(const Features& entry, const Features& call) {
  const bool has_threads =
      entry.threads == call.threads ||
      (entry.threads == Threads::any_heads && call.threads != Threads::batches) ||
      (entry.threads == Threads::batches && call.threads == Threads::two_heads);
  const bool has_mapping =
      entry.mapping == call.mapping && (entry.mapping == Mapping::tiles || has_threads);
  return has_mapping && (entry.types & call.types) != 0 && includes(entry.steps, call.steps) &&
         includes(entry.angles, call.angles) && includes(entry.cache, call.cache) &&
         entry.pack_bytes <= call.pack_bytes && (entry.splits_packs || !call.splits_packs) &&
         (entry.mapping != Mapping::teams || entry.loops || !call.loops);
}

/// The first entry that serves a call.
constexpr std::size_t entry_for(const Features& call) {
  return std::find_if(kKernels.begin(), kKernels.end(),
                      [&](const Features& entry) { return serves(entry, call); }) -
         kKernels.begin();
}

constexpr bool serves_the_hardest(unsigned types, StepAxis steps, AngleAxis angles) {
  return entry_for({Mapping::teams, types, steps, angles, CacheAxis::any, Threads::any_heads, 0,
                    true, true}) < kKernels.size();
}

static_assert(std::ranges::all_of(std::array{k16Bits, kFloats, kDoubles}, [](unsigned types) {
  return serves_the_hardest(types, StepAxis::extended, AngleAxis::any) &&
         serves_the_hardest(types, StepAxis::gather, AngleAxis::none) &&
         serves_the_hardest(types, StepAxis::shift, AngleAxis::distances);
}));
static_assert(serves_the_hardest(kBytes, StepAxis::plain, AngleAxis::none) &&
                  serves_the_hardest(kBytes, StepAxis::gather, AngleAxis::none),
              "bytes are only ever copied");

/// The kernels of one type are compiled in these parts, so that none takes long.
enum class Object { channels, tiles, teams, looping_teams };

constexpr Object object_of(const Features& entry) {
  if (entry.mapping == Mapping::teams) return entry.loops ? Object::looping_teams : Object::teams;
  return entry.mapping == Mapping::tiles ? Object::tiles : Object::channels;
}

constexpr bool has_kernels(unsigned types, Object object) {
  return std::ranges::any_of(kKernels, [&](const Features& entry) {
    return object_of(entry) == object && (entry.types & types) != 0;
  });
}

constexpr int pack_of(const Features& entry, int element_size) {
  return std::max(entry.pack_bytes / element_size, 1);
}

constexpr int heads_for_each_thread(Threads threads) {
  return threads == Threads::one_head || threads == Threads::small_blocks ? 1 : 2;
}

}  // namespace ropewalk::detail
