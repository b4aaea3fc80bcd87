#pragma once

#include <cstdint>

#include "plan/plan.hpp"

// There is one kernel. Each compiled copy of it has a set of features that it can handle, and the
// code of the others is left out. For a few tokens, time is mostly the fetching of instructions;
// for many, spare registers keep more loads in flight. A call runs the first copy that covers it.
namespace ropewalk::detail {

using Features = std::uint32_t;

inline constexpr Features kHalfSplit = 1U << 0;
inline constexpr Features kInterleaved = 1U << 1;
inline constexpr Features kInverse = 1U << 2;
inline constexpr Features kFloatTable = 1U << 3;
inline constexpr Features kNativeTable = 1U << 4;  ///< In the activation type, unless float32.
inline constexpr Features kComputed = 1U << 5;
inline constexpr Features kPerPair = 1U << 6;      ///< Several axes, or a table that is strided.
inline constexpr Features kAdapters = 1U << 7;     ///< Multi-LoRA.
inline constexpr Features kTokenAngles = 1U << 8;  ///< A token's position is its number.
inline constexpr Features kRagged = 1U << 9;       ///< cu_seqlens, for positions or for slots.
inline constexpr Features kSlotMapping = 1U << 10;
inline constexpr Features kBlockTable = 1U << 11;
inline constexpr Features kScatter = 1U << 12;  ///< A cache whose channels are not side by side.
inline constexpr Features kE4m3 = 1U << 13;
inline constexpr Features kE5m2 = 1U << 14;
inline constexpr Features kSlotScales = 1U << 15;
inline constexpr Features kNorm = 1U << 16;
inline constexpr Features kUneven = 1U << 17;      ///< Rows that are not simply two equal halves.
inline constexpr Features kFar = 1U << 18;         ///< Strides or counts too large for 32-bit code.
inline constexpr Features kUnrotated = 1U << 19;   ///< Some streams rotate, but not all.
inline constexpr Features kIds = 1U << 20;         ///< Positions are listed, one for each token.
inline constexpr Features kFloatGains = 1U << 21;  ///< Norm weights in float32, unlike the heads.
inline constexpr Features kFourStreams = 1U << 22;
inline constexpr Features kGather = 1U << 23;  ///< A copy with this one does nothing but gather.

// No call needs these hints; they change how a copy uses the machine.
inline constexpr Features kCached = 1U << 24;   ///< A GPU's caches may keep the activations.
inline constexpr Features kAbreast = 1U << 25;  ///< A GPU's threads cross a head of every stream.
inline constexpr Features kByWarp = 1U << 26;   ///< No warp serves two streams.
inline constexpr Features kStreams = 1U << 27;  ///< A CPU heeds is_streamed.

inline constexpr Features kPairings = kHalfSplit | kInterleaved;
inline constexpr Features kTables = kFloatTable | kNativeTable;
inline constexpr Features kCache = kSlotMapping | kBlockTable;
inline constexpr Features kFp8 = kE4m3 | kE5m2;
inline constexpr Features kAnyCopy = kCache | kRagged | kScatter | kUneven;
inline constexpr Features kAnyWrite = kGather - 1;
inline constexpr Features kAnyGather = kGather | kFar | kAnyCopy | kFp8 | kSlotScales;

ROPEWALK_FUNCTION constexpr bool has(Features set, Features any) { return (set & any) != 0; }

/// A lean copy takes it for granted that a call rotates if it can, and has a cache if it can.
ROPEWALK_FUNCTION constexpr bool is_lean(Features set) { return !has(set, kUneven); }

constexpr int most_streams(Features set) {
  if (has(set, kFourStreams)) return 4;
  return has(set, kCache) && has(set, kPairings) ? 3 : 2;
}

constexpr bool covers(Features compiled, Features needed) {
  const auto agree_on = [=](Features any) { return has(compiled, any) == has(needed, any); };
  return (needed & ~compiled) == 0 && agree_on(kGather) &&
         (!is_lean(compiled) || (agree_on(kPairings) && agree_on(kCache)));
}

/// Whether a call has the part `Any`; `is_enabled` is read only by a copy that is not lean.
template <Features F, Features Any>
ROPEWALK_FUNCTION constexpr bool uses(bool is_enabled) {
  return has(F, Any) && (is_lean(F) || is_enabled);
}

/// Whether a call takes the way `This` rather than `Other`; `chosen` is read only if a copy with
/// the features `F` can take both.
template <Features F, Features This, Features Other>
ROPEWALK_FUNCTION constexpr bool takes(bool chosen) {
  return has(F, This) && (!has(F, Other) || chosen);
}

template <Features... Sets>
struct FeatureSets {};

/// Calls visit.operator()<F>() for the first of `Sets` that covers `needed`, if there is one.
template <Features... Sets, class Visit>
bool visit_covering(FeatureSets<Sets...> /*sets*/, [[maybe_unused]] Features needed,
                    const Visit& visit) {
  return ((covers(Sets, needed) && (visit.template operator()<Sets>(), true)) || ...);
}

/// The most channels that one access can cover in every tensor of the plan: a power of two.
int widest_pack(const Plan& plan, bool must_be_aligned);

/// Whether cos and sin can be read `pack` at a time.
bool table_is_packable(const Plan& plan, int pack, bool must_be_aligned);

Features features_of(const Plan& plan, const Stream& stream, int pack);
Features features_of(const Plan& plan, int pack);

}  // namespace ropewalk::detail
