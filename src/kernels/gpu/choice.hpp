#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>

#include "kernels/variant.hpp"

// Which kernel a call runs on a GPU. It depends on where the data lies and on the call's size, and
// never changes a result.
namespace ropewalk::detail {

enum class Mapping {
  channels,  ///< channel_kernel.hpp
  tiles,     ///< tile_kernel.hpp
  loops,     ///< loop_kernel.hpp
};

/// How the channel mapping hands out heads.
enum class Grain {
  one_head,       ///< For each thread: the least latency.
  several_heads,  ///< They share the thread's indices and angles.
  small_blocks,   ///< One head, in blocks of one warp: the best for short rows far apart.
};

struct KernelChoice {
  Mapping mapping;
  int pack_bytes;
  AngleAxis angles;
  CacheAxis cache;
  StepAxis steps;
  Grain grain;
};

struct GpuSize {
  std::uint32_t warp;    ///< The lanes that can exchange registers: a power of two from 16 to 64.
  std::int64_t threads;  ///< How many run at once.
};

inline constexpr int kWidestPackBytes = 16;

/// How many values each member of a KernelChoice has.
inline constexpr std::array<std::size_t, 6> kAxisLengths{3, 5, 5, 3, 4, 3};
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
  const bool has_all = mapping == Mapping::channels && element_size > 1;
  const int narrowest = mapping == Mapping::loops ? 16 : (has_all ? 4 : 8);
  return pack_bytes < narrowest || pack_bytes < element_size ? element_size : pack_bytes;
}

/// The variant that is compiled for a choice. Where a variant of its own would gain little, an axis
/// moves to its last value, which serves every call.
constexpr KernelChoice compiled_for(int element_size, KernelChoice choice) {
  auto& [mapping, pack_bytes, angles, cache, steps, grain] = choice;
  pack_bytes = compiled_pack_bytes(element_size, mapping, pack_bytes);
  const bool is_wide = mapping == Mapping::channels && pack_bytes == kWidestPackBytes;
  const bool gathers = steps == StepAxis::gather;

  // Wide packs of 16-bit types have every value of every axis, float has fewer, and the rest none.
  if (!is_wide || element_size == 8) {
    angles = AngleAxis::any;
    cache = CacheAxis::any;
  } else if (element_size == 4 && angles != AngleAxis::none && angles != AngleAxis::float_table) {
    angles = AngleAxis::any;
  }
  // One general axis costs most of what two do.
  if (angles == AngleAxis::computed && cache == CacheAxis::any) angles = AngleAxis::any;
  if (cache == CacheAxis::simple && (angles == AngleAxis::any || element_size != 2))
    cache = CacheAxis::any;
  const bool has_norm_alone = element_size == 2 && cache != CacheAxis::any &&
                              (angles != AngleAxis::none || cache == CacheAxis::none);
  if (steps == StepAxis::norm && !has_norm_alone) steps = StepAxis::any;
  if (!gathers && (mapping == Mapping::loops || pack_bytes == element_size)) steps = StepAxis::any;

  // What no call can ask for.
  if (gathers) cache = CacheAxis::any;
  if (gathers || element_size == 1) angles = AngleAxis::none;
  if (!gathers && element_size == 1) steps = StepAxis::plain;
  const bool only_rotates =
      angles != AngleAxis::none && cache == CacheAxis::none && steps == StepAxis::plain;
  if (grain == Grain::small_blocks && !only_rotates) grain = Grain::several_heads;
  if (mapping != Mapping::channels) grain = Grain::one_head;
  return choice;
}

constexpr int heads_for_each_thread(const KernelChoice& choice) {
  if (choice.grain != Grain::several_heads) return 1;
  const bool has_costly_angles = choice.angles == AngleAxis::any && choice.steps == StepAxis::plain;
  return choice.pack_bytes < kWidestPackBytes || has_costly_angles ? 4 : 2;
}

/// Whether a tensor's lanes exchange values: for a norm, or to choose a scale.
inline bool reduces(const Plan& plan, const Tensor& tensor) {
  return tensor.norm.enabled || (tensor.encoding.scale_per_slot && !plan.gathers);
}

/// Whether neighbouring tokens lie closer together than a head's neighbouring packs.
bool runs_along_tokens(const StridedView<void, 3>& rows);
bool runs_along_tokens(const PagedView<void>& cache);

/// Also completes the plan with what follows from the choice.
KernelChoice choose_kernel(Plan& plan, const GpuSize& gpu);

}  // namespace ropewalk::detail
