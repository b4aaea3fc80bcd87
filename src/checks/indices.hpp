#pragma once

#include <cstdint>

#include "checks/checker.hpp"
#include "plan/plan.hpp"

// A call's arrays of indices, and where they put its tokens in a cache. `first` is the call's first
// operand, which sets the number of tokens and the activation type.
namespace ropewalk::detail {

/// The result steps along the argument's last axis.
Indices<> use_indices(Checker& check, Argument argument, int rank, const char* shape);

/// `per_sequence` has an entry for each sequence.
Sequences<> use_sequences(Checker& check, Argument first, const Array& cu_seqlens,
                          Argument per_sequence, bool rest_is_padding);

/// The keys and the values must have the same pages.
void require_pages(const Checker& check, const CacheLayout& cache);

void plan_addressing(Checker& check, Argument first, const CacheLayout& cache,
                     const SlotSource& slots, Addressing& addressing);

}  // namespace ropewalk::detail
