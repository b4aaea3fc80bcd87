#pragma once

#include <cstdint>
#include <type_traits>

#include "plan/features.hpp"

// The copies of the device kernel that are compiled, leanest first. The last ones cover everything.
namespace ropewalk::detail {

inline constexpr Features kAnyAngles = kPairings | kInverse | kTables | kComputed | kTokenAngles;

using WideCopies = FeatureSets<
    // Concats and plain cache writes.
    0, kSlotMapping, kAnyCopy,
    // RoPE, and the concats that rotate.
    kHalfSplit | kFloatTable, kHalfSplit | kComputed, kInterleaved | kFloatTable,
    kInterleaved | kComputed, kPairings | kInverse | kTables | kTokenAngles | kAdapters,
    kHalfSplit | kFloatTable | kPerPair, kHalfSplit | kComputed | kPerPair | kAdapters,
    kAnyAngles | kAdapters | kRagged | kUneven,
    // With the cache write.
    kHalfSplit | kFloatTable | kSlotMapping, kHalfSplit | kComputed | kSlotMapping,
    kInterleaved | kFloatTable | kSlotMapping, kInterleaved | kComputed | kSlotMapping,
    kHalfSplit | kTables | kTokenAngles | kBlockTable | kScatter, kAnyAngles | kAdapters | kAnyCopy,
    // With norms and fp8.
    kNorm, kSlotMapping | kFp8, kHalfSplit | kFloatTable | kSlotMapping | kNorm | kE4m3,
    kHalfSplit | kComputed | kSlotMapping | kNorm | kE4m3,
    kInterleaved | kFloatTable | kComputed | kSlotMapping | kE4m3 | kSlotScales,
    kAnyWrite & ~(kUneven | kScatter | kSlotScales), kAnyWrite, kAnyGather>;

using NarrowCopies = FeatureSets<kAnyCopy, kAnyAngles | kPerPair | kUneven, kAnyWrite, kAnyGather>;
using GeneralCopies = FeatureSets<0, kAnyWrite, kAnyGather>;
using ByteCopies = FeatureSets<0, kAnyCopy, kAnyCopy | kGather>;

template <class T, int N>
using DeviceCopies = std::conditional_t<
    sizeof(T) == 1, ByteCopies,
    std::conditional_t<sizeof(T) == 8, GeneralCopies,
                       std::conditional_t<N * sizeof(T) == 16, WideCopies, NarrowCopies>>>;

}  // namespace ropewalk::detail
