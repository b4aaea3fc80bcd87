#pragma once

#include <cstdint>
#include <type_traits>

#include "plan/features.hpp"

// The copies of the device kernel that are compiled, leanest first. The last ones cover everything.
namespace ropewalk::detail {

inline constexpr Features kByTable = kIds | kFloatTable;
inline constexpr Features kByPhase = kIds | kComputed;
inline constexpr Features kAnyTable =
    kPairings | kInverse | kIds | kTables | kTokenAngles | kUnrotated;
inline constexpr Features kAnyAngles = kAnyTable | kComputed;
inline constexpr Features kBySlot = kSlotMapping | kUnrotated;
inline constexpr Features kMla = kInterleaved | kBySlot | kFourStreams;
inline constexpr Features kDecode =
    kHalfSplit | kNativeTable | kTokenAngles | kBlockTable | kUnrotated;
inline constexpr Features kAnyEven = kAnyWrite & ~(kUneven | kScatter | kSlotScales | kFar);

using WideCopies = FeatureSets<
    // Concats and plain cache writes.
    0, kSlotMapping, kAnyCopy,
    // RoPE, and the concats that rotate.
    kHalfSplit | kByTable, kHalfSplit | kByPhase, kInterleaved | kByTable | kUnrotated,
    kInterleaved | kByPhase | kUnrotated, kHalfSplit | kByTable | kAdapters, kAnyTable | kAdapters,
    kHalfSplit | kByTable | kPerPair, kHalfSplit | kByPhase | kPerPair | kAdapters,
    kAnyAngles | kAdapters | kRagged | kUneven,
    // With the cache write.
    kHalfSplit | kByTable | kBySlot, kHalfSplit | kByPhase | kBySlot, kMla | kByTable,
    kMla | kByPhase, kDecode, kDecode | kScatter | kCached,
    kAnyTable | kCache | kScatter | kFourStreams, kAnyAngles | kAdapters | kAnyCopy | kFourStreams,
    // With norms and fp8.
    kNorm | kFloatGains, kSlotMapping | kFp8, kHalfSplit | kByTable | kBySlot | kNorm | kE4m3,
    kHalfSplit | kByPhase | kBySlot | kNorm | kE4m3,
    kMla | kByTable | kComputed | kE4m3 | kSlotScales, kAnyEven & ~kCache, kAnyEven, kAnyWrite,
    kAnyGather>;

using NarrowCopies = FeatureSets<kAnyCopy, kAnyAngles | kPerPair | kUneven, kAnyWrite, kAnyGather>;
using GeneralCopies = FeatureSets<0, kAnyWrite, kAnyGather>;
using ByteCopies = FeatureSets<0, kAnyCopy | kFar, kAnyCopy | kFar | kGather>;

template <class T, int N>
using DeviceCopies = std::conditional_t<
    sizeof(T) == 1, ByteCopies,
    std::conditional_t<sizeof(T) == 8, GeneralCopies,
                       std::conditional_t<N * sizeof(T) == 16, WideCopies, NarrowCopies>>>;

}  // namespace ropewalk::detail
