#pragma once

#include <cstdint>
#include <type_traits>

#include "plan/features.hpp"

// The copies of the device kernel that are compiled, leanest first. The last ones cover everything.
namespace ropewalk::detail {

inline constexpr Features kAnyAngles =
    kPairings | kInverse | kTables | kComputed | kTokenAngles | kUnrotated;
inline constexpr Features kBySlot = kSlotMapping | kUnrotated;
inline constexpr Features kByBlockTable =
    kHalfSplit | kTables | kTokenAngles | kBlockTable | kUnrotated;
inline constexpr Features kAnyEven = kAnyWrite & ~(kUneven | kScatter | kSlotScales | kFar);

using WideCopies = FeatureSets<
    // Concats and plain cache writes.
    0, kSlotMapping, kAnyCopy,
    // RoPE, and the concats that rotate.
    kHalfSplit | kFloatTable, kHalfSplit | kComputed, kInterleaved | kFloatTable | kUnrotated,
    kInterleaved | kComputed | kUnrotated, kHalfSplit | kFloatTable | kAdapters,
    kPairings | kInverse | kTables | kTokenAngles | kAdapters | kUnrotated,
    kHalfSplit | kFloatTable | kPerPair, kHalfSplit | kComputed | kPerPair | kAdapters,
    kAnyAngles | kAdapters | kRagged | kUneven,
    // With the cache write.
    kHalfSplit | kFloatTable | kBySlot, kHalfSplit | kComputed | kBySlot,
    kInterleaved | kFloatTable | kBySlot, kInterleaved | kComputed | kBySlot, kByBlockTable,
    kByBlockTable | kScatter | kCached, kAnyAngles | kAdapters | kAnyCopy,
    // With norms and fp8.
    kNorm, kSlotMapping | kFp8, kHalfSplit | kFloatTable | kBySlot | kNorm | kE4m3,
    kHalfSplit | kComputed | kBySlot | kNorm | kE4m3,
    kInterleaved | kFloatTable | kComputed | kBySlot | kE4m3 | kSlotScales, kAnyEven & ~kCache,
    kAnyEven, kAnyWrite, kAnyGather>;

using NarrowCopies = FeatureSets<kAnyCopy, kAnyAngles | kPerPair | kUneven, kAnyWrite, kAnyGather>;
using GeneralCopies = FeatureSets<0, kAnyWrite, kAnyGather>;
using ByteCopies = FeatureSets<0, kAnyCopy | kFar, kAnyCopy | kFar | kGather>;

template <class T, int N>
using DeviceCopies = std::conditional_t<
    sizeof(T) == 1, ByteCopies,
    std::conditional_t<sizeof(T) == 8, GeneralCopies,
                       std::conditional_t<N * sizeof(T) == 16, WideCopies, NarrowCopies>>>;

}  // namespace ropewalk::detail
