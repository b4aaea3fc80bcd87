#pragma once

#include <cstdint>

#include "arch/cpu.hpp"
#include "arch/neon.hpp"
#include "arch/x86.hpp"
#include "kernels/variant.hpp"

// For the files that are compiled once for each ROPEWALK_INSTRUCTION_SET.
namespace ropewalk::detail {

constexpr auto kSet = cpu::InstructionSet::ROPEWALK_INSTRUCTION_SET;
constexpr int kVectorBytes =
    kSet == cpu::InstructionSet::avx512 ? 64 : (kSet == cpu::InstructionSet::avx2 ? 32 : 16);

/// The general kernels are compiled for this pack, and for single elements.
template <class T>
constexpr int kGeneralPack = sizeof(T) == 8 || kSet == cpu::InstructionSet::portable
                                 ? 1
                                 : kVectorBytes / 4;

namespace {

/// What is instantiated with this stays private to its file, even if a compiler does not inline it.
/// So the linker cannot pick one set's copy for a CPU that lacks the set.
template <class T, int N, AngleAxis A, CacheAxis C, StepAxis S, bool HasContiguousRows = true,
          bool TakesBatches = false>
struct OwnVariant
    : Variant<T, N, A, C, S, std::int64_t, HasContiguousRows, Eviction::as_planned, TakesBatches> {
};

}  // namespace
}  // namespace ropewalk::detail
