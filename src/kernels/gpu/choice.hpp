#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>

#include "kernels/variant.hpp"
#include "ropewalk/detail/arch/launch_bounds.hpp"

// Which kernel a call runs on a GPU. It depends on where the data lies and on the call's size, and
// never changes a result.
namespace ropewalk::detail {

enum class Mapping {
  channels,  ///< channel_kernel.hpp
  tiles,     ///< tile_kernel.hpp
  spans,     ///< span_kernel.hpp
  loops,     ///< loop_kernel.hpp
  rows,      ///< row_kernel.hpp
};

/// How the channel mapping hands out heads.
enum class Grain {
  one_head,       ///< For each thread: the least latency.
  several_heads,  ///< They share the thread's indices and angles.
  small_blocks,   ///< One head, in blocks of one warp: the best for short rows far apart.
  batches,        ///< Several heads, with the code for a batch's gaps and for a grid.
};

struct KernelChoice {
  Mapping mapping;
  int pack_bytes;
  AngleAxis angles;
  CacheAxis cache;
  StepAxis steps;
  Grain grain;
};

inline constexpr std::uint32_t kWidestTeam = 512;

struct GpuSize {
  std::uint32_t warp;    ///< The lanes that can exchange registers: a power of two from 16 to 64.
  std::int64_t threads;  ///< How many run at once.
  std::uint32_t widest_team = kWidestTeam;
};

inline constexpr int kWidestPackBytes = 16;

/// How many values each member of a KernelChoice can ask for.
inline constexpr std::array<std::size_t, 6> kAxisLengths{5, 5, 5, 3, 8, 4};
inline constexpr std::size_t kChoices =
    std::accumulate(kAxisLengths.begin(), kAxisLengths.end(), std::size_t{1}, std::multiplies{});

constexpr std::size_t number_of(const KernelChoice& choice) {
  const auto& [mapping, pack_bytes, angles, cache, steps, grain] = choice;
  const std::array digits{int(mapping), std::countr_zero(unsigned(pack_bytes)),
                          int(angles),  int(cache),
                          int(steps),   int(grain)};
  std::size_t number = 0;
  for (std::size_t axis = digits.size(); axis-- > 0;)
    number = number * kAxisLengths[axis] + digits[axis];
  return number;
}

constexpr KernelChoice choice_numbered(std::size_t number) {
  std::array<int, kAxisLengths.size()> digits{};
  for (std::size_t axis = 0; axis < digits.size(); number /= kAxisLengths[axis++]) {
    digits[axis] = static_cast<int>(number % kAxisLengths[axis]);
  }
  return {Mapping(digits[0]),   1 << digits[1],      AngleAxis(digits[2]),
          CacheAxis(digits[3]), StepAxis(digits[4]), Grain(digits[5])};
}

/// The packs that a mapping is compiled for: a narrower one gives way to single elements.
constexpr int compiled_pack_bytes(int element_size, Mapping mapping, int pack_bytes) {
  if (mapping == Mapping::rows && element_size == 8) return element_size;
  const bool has_one = mapping >= Mapping::loops || element_size == 1;
  const int narrowest = has_one ? kWidestPackBytes : (mapping == Mapping::tiles ? 8 : 4);
  return pack_bytes < narrowest || pack_bytes < element_size ? element_size : pack_bytes;
}

/// Whether a variant has code of its own for its angles and its cache, or takes any.
constexpr bool is_specialised(int element_size, const KernelChoice& choice) {
  if (choice.mapping != Mapping::channels || element_size == 8) return false;
  if (choice.pack_bytes == kWidestPackBytes) return true;
  const bool has_table =
      choice.angles == AngleAxis::float_table || choice.angles == AngleAxis::native_table;
  return element_size == 2 && choice.pack_bytes == 8 && has_table &&
         choice.cache != CacheAxis::any && choice.steps == StepAxis::plain;
}

/// A plain rotation of wide packs, and no other arithmetic.
constexpr bool is_light(const KernelChoice& choice) {
  return choice.angles != AngleAxis::none && choice.angles != AngleAxis::any &&
         choice.steps == StepAxis::plain && choice.pack_bytes == kWidestPackBytes;
}

/// Whether the channel mapping has the steps from `grouped` on, and the span mapping exists.
constexpr bool has_extended_channels(int element_size, int pack_bytes) {
  return pack_bytes == kWidestPackBytes && (element_size == 2 || element_size == 4);
}

/// compiled_for, with the steps from `grouped` on. A shift's angles are left to its Variant.
constexpr KernelChoice compiled_with_extensions(int element_size, KernelChoice choice) {
  auto& [mapping, pack_bytes, angles, cache, steps, grain] = choice;
  if (mapping != Mapping::channels || !has_extended_channels(element_size, pack_bytes)) {
    mapping = Mapping::rows;
    pack_bytes = compiled_pack_bytes(element_size, mapping, pack_bytes);
  }
  if (grain == Grain::small_blocks || mapping == Mapping::rows) grain = Grain::one_head;
  if (cache == CacheAxis::none) cache = CacheAxis::simple;
  const bool may_specialise = mapping == Mapping::channels && element_size == 2;
  if (steps < StepAxis::grouped || (steps == StepAxis::grouped && !may_specialise)) {
    steps = StepAxis::extended;
  }
  const bool has_own_angles = steps == StepAxis::grouped
                                  ? angles != AngleAxis::any
                                  : angles != AngleAxis::any && angles != AngleAxis::none;
  if (!may_specialise || !has_own_angles || cache == CacheAxis::any || steps > StepAxis::extended) {
    angles = steps == StepAxis::gather_groups ? AngleAxis::none : AngleAxis::any;
    cache = CacheAxis::any;
  }
  return choice;
}

/// Whether the channel mapping has a variant for batches.
constexpr bool has_batch_channels(int element_size, int pack_bytes, StepAxis steps) {
  if (steps == StepAxis::grouped || steps == StepAxis::extended)
    return has_extended_channels(element_size, pack_bytes);
  return steps <= StepAxis::any && (element_size == 2 || element_size == 4);
}

/// compiled_for, with those variants. Only the calls of training have some of their own.
constexpr KernelChoice compiled_for_batches(int element_size, KernelChoice choice) {
  auto& [mapping, pack_bytes, angles, cache, steps, grain] = choice;
  pack_bytes = compiled_pack_bytes(element_size, mapping, pack_bytes);
  if (angles == AngleAxis::none) angles = AngleAxis::any;
  if (element_size == 2 && pack_bytes == kWidestPackBytes && cache == CacheAxis::none &&
      steps <= StepAxis::norm)
    return choice;
  angles = AngleAxis::any;
  cache = CacheAxis::any;
  steps = steps <= StepAxis::any ? StepAxis::any : StepAxis::extended;
  return choice;
}

/// compiled_for, in the span mapping. Many heads share each angle, so it takes any.
constexpr KernelChoice compiled_for_spans(int element_size, const KernelChoice& choice) {
  const bool is_lean =
      element_size == 2 && choice.cache != CacheAxis::any && choice.steps == StepAxis::norm;
  return {Mapping::spans,
          kWidestPackBytes,
          AngleAxis::any,
          is_lean ? CacheAxis::simple : CacheAxis::any,
          is_lean ? StepAxis::norm : StepAxis::extended,
          Grain::one_head};
}

/// The variant that is compiled for a choice. Where a variant of its own would gain little, an axis
/// moves to `any`.
constexpr KernelChoice compiled_for(int element_size, KernelChoice choice) {
  auto& [mapping, pack_bytes, angles, cache, steps, grain] = choice;
  if (mapping == Mapping::spans) {
    if (has_extended_channels(element_size, pack_bytes))
      return compiled_for_spans(element_size, choice);
    mapping = Mapping::rows;
  }
  if (grain == Grain::batches) {
    if (mapping == Mapping::channels && has_batch_channels(element_size, pack_bytes, steps))
      return compiled_for_batches(element_size, choice);
    grain = Grain::one_head;
  }
  if (steps >= StepAxis::grouped || mapping == Mapping::rows) {
    if (element_size > 1) return compiled_with_extensions(element_size, choice);
    // Bytes are only ever copied.
    mapping = Mapping::loops;
    steps = StepAxis::plain;
  }
  pack_bytes = compiled_pack_bytes(element_size, mapping, pack_bytes);
  if (!is_specialised(element_size, choice)) {
    angles = AngleAxis::any;
    cache = CacheAxis::any;
  }
  const bool rotates = angles != AngleAxis::none;
  const bool gathers = steps == StepAxis::gather;

  // Only 16-bit types have every value of every axis. One general axis costs most of what two do.
  if (element_size == 4 && rotates && angles != AngleAxis::float_table) angles = AngleAxis::any;
  if (angles == AngleAxis::computed && cache == CacheAxis::any) angles = AngleAxis::any;
  if (steps == StepAxis::norm && element_size != 2) steps = StepAxis::any;
  if (cache == CacheAxis::none && steps == StepAxis::any && rotates) cache = CacheAxis::simple;
  if (cache == CacheAxis::simple && (angles == AngleAxis::any || element_size != 2))
    cache = CacheAxis::any;
  const bool has_norm_alone = cache == CacheAxis::none || (cache == CacheAxis::simple && rotates);
  if (steps == StepAxis::norm && !has_norm_alone) steps = StepAxis::any;
  if (!gathers && (mapping == Mapping::loops || pack_bytes == element_size)) steps = StepAxis::any;

  // What no call can ask for.
  if (gathers) cache = CacheAxis::any;
  if (gathers || element_size == 1) angles = AngleAxis::none;
  if (!gathers && element_size == 1) steps = StepAxis::plain;

  const bool has_small_blocks = is_light(choice) && cache == CacheAxis::none;
  if (grain == Grain::small_blocks && !has_small_blocks) grain = Grain::several_heads;
  if (mapping != Mapping::channels) grain = Grain::one_head;
  return choice;
}

constexpr bool has_several_heads(const KernelChoice& choice) {
  return choice.grain == Grain::several_heads || choice.grain == Grain::batches;
}

/// The mappings that loop take batches in every variant.
constexpr bool takes_batches(const KernelChoice& choice) {
  return choice.grain == Grain::batches || choice.mapping >= Mapping::spans;
}

constexpr int heads_for_each_thread(const KernelChoice& choice) {
  if (!has_several_heads(choice)) return 1;
  const bool has_costly_angles = choice.angles == AngleAxis::any && choice.steps == StepAxis::plain;
  return choice.pack_bytes < kWidestPackBytes || has_costly_angles ? 4 : 2;
}

/// Two heads that take a norm just fit in 64 registers, or 72 with any angles and any cache. Left
/// to itself the compiler may take a few more, which costs a block and a tenth of the speed.
constexpr LaunchBounds launch_bounds(int element_size, const KernelChoice& choice) {
  if (choice.grain == Grain::small_blocks) return {.block_threads = 32};
  if (choice.mapping == Mapping::spans)
    return {.resident_blocks = choice.steps == StepAxis::norm ? 7U : 5U};
  if (choice.grain == Grain::batches && choice.angles == AngleAxis::any) return {};
  if (choice.steps == StepAxis::extended && heads_for_each_thread(choice) == 2)
    return {.resident_blocks = 5};
  const bool may_normalise = choice.steps == StepAxis::norm || choice.steps == StepAxis::any ||
                             choice.steps == StepAxis::grouped;
  if (element_size != 2 || heads_for_each_thread(choice) != 2 || !may_normalise) return {};
  const bool is_general = choice.angles == AngleAxis::any && choice.cache == CacheAxis::any;
  return {.resident_blocks = is_general ? 7U : 8U};
}

constexpr bool always_evicts_first(const KernelChoice& choice) {
  return choice.mapping == Mapping::channels && !has_several_heads(choice) &&
         choice.cache != CacheAxis::any;
}

/// Whether a tensor's lanes exchange values: for a norm, or to choose a scale.
inline bool reduces(const Plan& plan, const Tensor& tensor) {
  return tensor.norm.enabled || (tensor.groups && !plan.gathers);
}

/// Whether neighbouring tokens lie closer together than neighbouring channels. The View ends with
/// the axes of tokens, heads and channels.
template <int Rank>
bool is_transposed(const StridedView<void, Rank>& view) {
  const std::int64_t token_stride = view.byte_strides[Rank - 3];
  return view.data != nullptr && token_stride > 0 && token_stride < view.byte_strides[Rank - 1];
}

bool has_transposed_rows(const Plan& plan);

/// The plan must know whether its table is packable.
AngleAxis angles_needed(const Plan& plan, int pack, bool has_batch_variant);

/// Also completes the plan with what follows from the choice.
KernelChoice choose_kernel(Plan& plan, const GpuSize& gpu);

}  // namespace ropewalk::detail
